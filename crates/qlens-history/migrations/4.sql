-- More of each job. NULL is unknown.
ALTER TABLE jobs ADD COLUMN priority INTEGER;
ALTER TABLE jobs ADD COLUMN qos TEXT;
ALTER TABLE jobs ADD COLUMN gpu_model TEXT;
ALTER TABLE jobs ADD COLUMN requested TEXT;
ALTER TABLE jobs ADD COLUMN nodes TEXT;
-- 'vanished' marks an end that no scheduler told, and that any later account replaces.
ALTER TABLE jobs ADD COLUMN outcome TEXT;
ALTER TABLE jobs ADD COLUMN exit_code INTEGER;
ALTER TABLE jobs ADD COLUMN array_or_run TEXT;
ALTER TABLE jobs ADD COLUMN preempted INTEGER;
-- The other name of an array's task or a heterogeneous job's part, such as 10_3. Saved output may have no id but this.
ALTER TABLE jobs ADD COLUMN label TEXT;

-- The two halves of each job's first forecast that had both, from which `sync` learns how to weigh them.
CREATE TABLE forecast_parts (
    source INTEGER NOT NULL REFERENCES sources,
    submitted INTEGER NOT NULL,
    job TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- JSON: `learned` and `played`, each the p10, p50 and p90 in seconds from `at`.
    parts TEXT NOT NULL,
    PRIMARY KEY (source, submitted, job)
) STRICT, WITHOUT ROWID;

-- The past is read again, to fill these in.
UPDATE sources SET synced_from = NULL, synced_until = NULL;
