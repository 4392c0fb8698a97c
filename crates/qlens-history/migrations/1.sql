-- Instants are Unix seconds.

CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- The stretch of the scheduler's past that has been read whole.
    synced_from INTEGER,
    synced_until INTEGER,
    -- When the queue was last seen.
    seen_at INTEGER,
    model BLOB,
    UNIQUE (kind, name)
) STRICT;

-- Ids are reused, and a requeue begins a new wait, so the submit time is part of the key.
CREATE TABLE jobs (
    source INTEGER NOT NULL REFERENCES sources,
    submitted INTEGER NOT NULL,
    id TEXT NOT NULL,
    pool TEXT NOT NULL,
    name TEXT NOT NULL,
    user TEXT,
    account TEXT,
    tasks INTEGER NOT NULL,
    gpus INTEGER,
    cpus INTEGER,
    request TEXT NOT NULL,
    time_limit_s INTEGER,
    eligible INTEGER NOT NULL,
    started INTEGER,
    ended INTEGER,
    PRIMARY KEY (source, submitted, id)
) STRICT, WITHOUT ROWID;

CREATE INDEX open_jobs ON jobs (source) WHERE ended IS NULL;

CREATE TABLE pools (
    source INTEGER NOT NULL REFERENCES sources,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    total INTEGER,
    -- A JSON list of names.
    overlaps TEXT NOT NULL,
    PRIMARY KEY (source, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE pool_samples (
    source INTEGER NOT NULL REFERENCES sources,
    at INTEGER NOT NULL,
    pool TEXT NOT NULL,
    total INTEGER,
    online INTEGER,
    busy INTEGER,
    free INTEGER,
    running INTEGER,
    waiting INTEGER,
    oldest_wait_s INTEGER,
    share REAL,
    PRIMARY KEY (source, at, pool)
) STRICT, WITHOUT ROWID;

-- The first forecast given for each job.
CREATE TABLE forecasts (
    source INTEGER NOT NULL REFERENCES sources,
    submitted INTEGER NOT NULL,
    job TEXT NOT NULL,
    pool TEXT NOT NULL,
    at INTEGER NOT NULL,
    p10 INTEGER NOT NULL,
    p50 INTEGER NOT NULL,
    p90 INTEGER NOT NULL,
    PRIMARY KEY (source, submitted, job, pool)
) STRICT, WITHOUT ROWID;
