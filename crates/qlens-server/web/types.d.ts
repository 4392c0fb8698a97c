// The API's answers, as far as the page reads them. /api/v1/openapi.json is their full description.

type Instant = string;
type Count = number | null;
type Unit = "gpu" | "cpu" | "runner";
type Params = Record<string, string | number | boolean | null | undefined>;
type Child = Node | string | null | undefined | false | Child[];

interface Reason {
  code: string;
  text: string;
}
interface Forecast {
  p10: Instant;
  p50: Instant;
  p90: Instant;
  samples: number;
}
interface Outlook {
  planned_start: Instant | null;
  start_condition: Reason | null;
  forecast: Forecast | null;
}
interface TrackRecord {
  samples: number;
  median_error_s: number;
  within_p90: number | null;
}
interface Capacity {
  total: Count;
  online: Count;
  busy: Count;
  free: Count;
}
interface Ahead {
  jobs: number;
  gpus: Count;
}

interface SourceState {
  name: string;
  kind: string;
  ok: boolean;
  stale: boolean;
  origin: "live" | "recording" | "demo";
  own_jobs_only: boolean;
  partial: boolean;
  taken_at: Instant | null;
  notes: string[];
}
interface Schedule {
  name: string;
  kind: string;
  interval_s: Count;
  demo_user: string | null;
}
interface Paging {
  offset: number;
  total: number;
  next_offset: Count;
}
interface Answer<Row> {
  taken_at: Instant;
  sources: SourceState[];
  page: Paging;
  rows: (Row & { source: string })[];
}

interface StatusRow extends Capacity {
  source: string;
  pool: string;
  unit: Unit;
  unusable: Count;
  borrowed?: Count;
  running: Count;
  waiting: Count;
  blocked: Count;
  stuck: Count;
  oldest_wait_s: Count;
  diagnosis: Reason;
  slices: Capacity | null;
  parts: (Capacity & { name: string })[];
  overlaps: string[];
}

interface JobRow {
  source: string;
  pool: string;
  id: string;
  label: string;
  name: string;
  user: string | null;
  account: string | null;
  mine: boolean;
  request: string;
  waited_s: Count;
  url?: string | null;
  second_queue?: { source: string; pool: string; id: string; state: string; position: Count; ahead: Ahead | null };
}
interface QueueRow extends JobRow, Outlook {
  state: string;
  tasks: number;
  time_limit_s: Count;
  position: Count;
  position_basis: string | null;
  line_length: Count;
  ahead: Ahead | null;
  reason: Reason | null;
  scheduler_start: Instant | null;
}
interface RunningRow extends JobRow {
  running_s: Count;
  ends_by: Instant | null;
}

interface Turn {
  id: string;
  label: string;
  name: string;
  user: string | null;
  request: string;
  is_running: boolean;
  starts: Instant;
  ends: Instant | null;
}
interface Timeline {
  before: Turn[];
  earlier: number;
  own: Turn | null;
}
interface Advice {
  text: string;
  command: string;
  gain_s: Count;
  planned_start: Instant | null;
  forecast: Forecast | null;
}
interface WhyRow extends QueueRow {
  started: Instant | null;
  ended: Instant | null;
  ends_by: Instant | null;
  ahead_by_user: { user: string; jobs: number }[];
  obstacles: Reason[];
  advice: Advice[];
  track_record: TrackRecord | null;
  plan_leaves_out: string[];
  timeline: Timeline | null;
}
interface PriorityRow {
  source: string;
  pool: string;
  id: string;
  label: string;
  user: string | null;
  total: Count;
  factors: Record<string, number>;
  job_ahead?: PriorityRow & { because: string };
}

interface FitRow extends Outlook {
  source: string;
  pool: string;
  exists: Count;
  free: Count;
  now: Count;
  nodes: Record<string, number>;
  short: Reason | null;
  submit: string | null;
}
interface Headroom {
  cpus_per_gpu: Count;
  memory_mib_per_gpu: Count;
  memory_mib_per_cpu: Count;
}
interface ShapeRow {
  class: string;
  unit: Unit;
  size: number;
  exists: Count;
  free: Count;
  no_starve: Headroom;
  no_starve_now: Headroom;
  select: string | null;
}
interface NodeRow {
  name: string;
  state: string;
  gpus: Count;
  gpus_used: Count;
  gpus_usable: Count;
  mig_slices?: Count;
  mig_slices_used?: Count;
  mig_slices_usable?: Count;
  gpu_models?: string[];
  cpus?: Count;
  cpus_used?: Count;
  cpus_usable?: Count;
  state_reason?: string | null;
  job_name?: string | null;
}

interface ShareRow {
  source: string;
  name: string;
  kind: string;
  parent: string | null;
  depth: number;
  weight: Count;
  share: Count;
  unbounded: boolean;
  dominant_resource: string | null;
  effective_usage?: Count;
  fair_share?: Count;
  partition?: string | null;
}
interface WaitsRow {
  source: string;
  pool: string;
  group: string | null;
  jobs: number;
  abandoned: number;
  waiting: number;
  p50_s: Count;
  p90_s: Count;
  max_s: Count;
  oldest_waiting_s: Count;
  p50_with_waiting_s: Count;
  p90_with_waiting_s: Count;
  histogram: { under_s: Count; jobs: number }[];
  track_record: TrackRecord | null;
}
interface PoolTrend {
  pool: string;
  step_s: number;
  points: { at: Instant; total: Count; busy: Count; waiting: Count }[];
}
interface ShareTrend {
  name: string;
  step_s: number;
  points: { at: Instant; used: number }[];
}

interface Rows {
  status: StatusRow;
  queue: QueueRow;
  running: RunningRow;
  why: WhyRow;
  priority: PriorityRow;
  fit: FitRow;
  shapes: ShapeRow;
  nodes: NodeRow;
  shares: ShareRow;
  waits: WaitsRow;
  trends: PoolTrend;
  "share-trends": ShareTrend;
}

/** What the address says: `#/PAGE/PATH...?FILTERS`. */
interface Route {
  page: string;
  path: string[];
  filters: Record<string, string | undefined>;
  /** A pasted script, which the browser keeps with the address but not in it. */
  script: string;
}
/** A page, drawn. */
interface View {
  title: string;
  body: Child;
  sources: SourceState[];
}
/** One source's sense of time, in milliseconds. A recording's present is when it was made. */
interface Clock {
  now: number;
  takenAt: number;
  isStale: boolean;
}
