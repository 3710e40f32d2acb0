"""A user's function may call the spatial libraries, which keep state for each thread."""

import subprocess
import sys

SCRIPT = """
import nunatak, pyarrow as pa, pyproj

def easting(degrees):
    move = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)
    return pa.array(move.transform(degrees.to_numpy(), 0 * degrees.to_numpy())[0])

con = nunatak.connect()
con.create_function("easting", easting, ["DOUBLE"], "DOUBLE")
for _ in range(20):
    print(con.sql("SELECT round(sum(easting(i))) FROM range(3) t(i)")[0][0])
"""


def test_pyproj_survives_on_the_engines_threads():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["333958.0"] * 20), done.stderr
