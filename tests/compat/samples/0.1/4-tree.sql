CREATE SCHEMA draft;

-- A leaf with a deletion vector, and a root that lists a file of another partition spec.
CREATE TABLE draft.visits (id INTEGER, url TEXT, site INTEGER) PARTITIONED BY (site)
TBLPROPERTIES (
    'format-version' = '4', 'write.delete.mode' = 'merge-on-read',
    'commit.manifest.min-count-to-merge' = '2'
);
INSERT INTO draft.visits SELECT i, 'a rather long address, number ' || i, i % 3 FROM range(6) AS r(i);
DELETE FROM draft.visits WHERE id = 1;
ALTER TABLE draft.visits DROP PARTITION FIELD site;
INSERT INTO draft.visits VALUES (6, 'a rather long address, number 6', 0);

CREATE TABLE draft.notes (id INTEGER, note FILE) TBLPROPERTIES ('format-version' = '4');
INSERT INTO draft.notes VALUES (1, {'inline': 'hello'::BLOB, 'content_type': 'text/plain'});
