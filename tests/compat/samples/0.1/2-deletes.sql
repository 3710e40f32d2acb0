-- Position delete files in version 2, and deletion vectors after it.
CREATE SCHEMA depot;
CREATE TABLE depot.stock (id INTEGER NOT NULL, site TEXT, units INTEGER)
PARTITIONED BY (site)
TBLPROPERTIES (
    'format-version' = '<version>',
    'write.delete.mode' = 'merge-on-read',
    'write.update.mode' = 'merge-on-read'
);
ALTER TABLE depot.stock SET IDENTIFIER FIELDS id;
INSERT INTO depot.stock VALUES
    (1, 'north', 10), (2, 'north', 20), (3, 'north', 30), (4, 'a/b c', 40), (5, 'a/b c', 50);
DELETE FROM depot.stock WHERE id IN (1, 5);
UPDATE depot.stock SET units = 21 WHERE id = 2;
