// The page's own types. Those in `Api` are made from the server's, by make-types.js.

type Count = number | null;
type Params = Record<string, string | number | boolean | null | undefined>;
type Child = Node | string | null | undefined | false | Child[];

/** The fields that single schedulers add to rows, as far as the page reads them. */
interface SchedulerFields {
  status: { borrowed?: Count; total_at_least?: Count; busy_at_least?: Count };
  why: { url?: string | null; nodes?: unknown };
  running: { nodes?: unknown };
  nodes: {
    mig_slices?: Count;
    mig_slices_used?: Count;
    mig_slices_usable?: Count;
    gpu_models?: string[];
    cpus?: Count;
    cpus_used?: Count;
    cpus_usable?: Count;
    memory_mib?: Count;
    memory_used_mib?: Count;
    state_reason?: string | null;
    job_name?: string | null;
  };
  shares: { effective_usage?: Count; fair_share?: Count; partition?: string | null };
}
type Question = Exclude<keyof Api.Answers, "about">;
type Row<Q extends Question> = Api.Answers[Q]["rows"][number] &
  (Q extends keyof SchedulerFields ? SchedulerFields[Q] : unknown);
type Answer<R> = Omit<Api.Answers["status"], "rows"> & { rows: R[] };
type JobRow = Api.QueueRow | Api.RunningRow;
/** When a job or a shape starts. */
type StartEstimate = Pick<Api.QueueRow, "planned_start" | "start_condition" | "forecast">;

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
  sources: Api.SourceState[];
}
/** One source's sense of time, in milliseconds. A recording's present is when it was made. */
interface Clock {
  now: number;
  takenAt: number;
  isStale: boolean;
}
