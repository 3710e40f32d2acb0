CREATE SCHEMA shop;
CREATE SCHEMA shop.archive;

CREATE TABLE shop.orders (
    id INTEGER NOT NULL, placed DATE, item TEXT COMMENT 'As on the label', price DECIMAL(6, 2), note TEXT
)
PARTITIONED BY (month(placed))
SORTED BY (id DESC)
COMMENT 'One row for each order'
TBLPROPERTIES ('format-version' = '<version>', 'team' = 'sales');
INSERT INTO shop.orders VALUES
    (1, '2026-01-05', 'rope', 89.00, 'a'),
    (2, '2026-01-20', 'axe', 120.50, 'b'),
    (3, '2026-02-01', 'tent', 300.00, 'c');
ALTER TABLE shop.orders CREATE TAG opening;
DELETE FROM shop.orders WHERE id = 2;

ALTER TABLE shop.orders RENAME COLUMN item TO product;
ALTER TABLE shop.orders ALTER COLUMN id TYPE BIGINT, price TYPE DECIMAL(12, 2);
ALTER TABLE shop.orders DROP COLUMN note;
ALTER TABLE shop.orders ADD COLUMN note TEXT;
ALTER TABLE shop.orders REPLACE PARTITION FIELD placed_month WITH bucket(4, id);
INSERT INTO shop.orders VALUES (5000000000, NULL, 'blåbær', 1234567.89, 'new');

ALTER TABLE shop.orders CREATE BRANCH sale;
UPDATE shop.orders.branch_sale SET price = 150 WHERE id = 3;
ANALYZE shop.orders (id, product);

CREATE VIEW shop.dear (id, amount COMMENT 'In euros') AS
SELECT id, price FROM shop.orders WHERE price > 1000;
ALTER VIEW shop.dear AS SELECT id, price AS amount FROM shop.orders WHERE price > 100;

CREATE TABLE shop.archive.kinds (
    flag BOOLEAN, small FLOAT, large DOUBLE, clock TIME, moment TIMESTAMP, instant TIMESTAMPTZ,
    key UUID, bytes BLOB, place STRUCT(town TEXT, zip INTEGER), tags TEXT[],
    counts MAP(TEXT, INTEGER), embedding FLOAT[3]
)
TBLPROPERTIES ('format-version' = '<version>');
INSERT INTO shop.archive.kinds VALUES
    (true, 1.5, 'NaN', '23:59:59.000001', '1969-12-31 12:00:00', '2026-03-01 10:00:00+02',
     '01234567-89ab-cdef-0123-456789abcdef', unhex('00ff'), {town: 'Nuuk', zip: 3900}, ['a', NULL],
     MAP {'k': 1}, [1, 0, 0]),
    (false, -2, -0.25, NULL, NULL, NULL, NULL, NULL, NULL, [], NULL, [0, 3, 4]);
