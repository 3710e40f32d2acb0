CREATE SCHEMA field;

-- Enough rows for the variants to be shredded.
CREATE TABLE field.events (id INTEGER, body VARIANT) TBLPROPERTIES ('format-version' = '<version>');
INSERT INTO field.events SELECT i, {'n': i::INTEGER, 'kind': 'tick'}::VARIANT FROM range(120) AS r(i);
INSERT INTO field.events VALUES (200, '{"n": "many", "more": [1, null]}'::JSON::VARIANT);
ALTER TABLE field.events ADD COLUMN source TEXT DEFAULT 'old';
ALTER TABLE field.events ALTER COLUMN source SET DEFAULT 'new';

CREATE TABLE field.huts (
    name TEXT, spot GEOMETRY, mapped GEOMETRY('EPSG:3857'), globe GEOGRAPHY, seen TIMESTAMP_NS,
    plot GEOMETRY('{"type": "EngineeringCRS", "name": "Camp grid"}')
)
WRITE ORDERED BY hilbert(spot)
TBLPROPERTIES ('format-version' = '<version>');
INSERT INTO field.huts VALUES
    ('Cove', 'POINT (1 2)', 'LINESTRING (0 0, 3 4)', 'POINT (10 60)', '2026-01-01 00:00:00.000000001', NULL);
INSERT INTO field.huts (name, spot) VALUES ('Ridge', 'POINT (50 50)');

-- Position delete files from version 2, which outlive the upgrade.
CREATE TABLE field.upgraded (n INTEGER)
TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read');
INSERT INTO field.upgraded VALUES (1), (2), (3), (4);
DELETE FROM field.upgraded WHERE n = 2;
ALTER TABLE field.upgraded SET TBLPROPERTIES ('format-version' = '3');
INSERT INTO field.upgraded VALUES (5);
