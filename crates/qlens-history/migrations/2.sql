-- Every node of a fair-share tree, not only those that are pools. A root's parent is ''.
CREATE TABLE share_samples (
    source INTEGER NOT NULL REFERENCES sources,
    parent TEXT NOT NULL,
    at INTEGER NOT NULL,
    name TEXT NOT NULL,
    used REAL NOT NULL,
    PRIMARY KEY (source, parent, at, name)
) STRICT, WITHOUT ROWID;

ALTER TABLE pool_samples DROP COLUMN share;
