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

-- The past is read again, to fill these in.
UPDATE sources SET synced_from = NULL, synced_until = NULL;
