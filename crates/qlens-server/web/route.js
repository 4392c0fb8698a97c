// The page and its filters live in the address, after `#`, so that a link works behind any proxy.

/** @returns {Route} */
export function current() {
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  // Unlike decodeURIComponent, this accepts a link that was cut in the middle of an escape.
  const decoded = (/** @type {string} */ part) =>
    new URLSearchParams(`p=${part.replaceAll("+", "%2B")}`).get("p") ?? "";
  const [page, ...rest] = path.split("/").map(decoded);
  return {
    page: page || "overview",
    path: rest,
    filters: Object.fromEntries(new URLSearchParams(query)),
    script: history.state?.script ?? "",
  };
}

/** Leaves out those that are empty. @param {Params} params */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

/** @param {string[]} path @param {Params} [filters] */
export function link(path, filters = {}) {
  const text = query(filters).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${text && "?"}${text}`;
}

/** This page, with some filters changed, from its first row. @param {Params} changes */
export function changed(changes) {
  const { page, path, filters } = current();
  return link([page, ...path], { ...filters, offset: null, ...changes });
}

/** @param {{source: string, id: string}} job */
export function jobLink(job) {
  return link(["job", job.source, job.id]);
}
