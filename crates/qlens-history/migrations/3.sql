-- The key finds the jobs of a stretch by their submit time. This finds the few that joined the line much later.
CREATE INDEX late_jobs ON jobs (source, eligible) WHERE eligible > submitted + 3600;
