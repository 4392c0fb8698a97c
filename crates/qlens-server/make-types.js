// Makes the page's types from the API's description, for `tsc` to check the page against.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";

import { compile } from "json-schema-to-typescript";

/** The API allows values of later releases, but the page may name only those of this one. */
function closed(_key, value) {
  // A reference with a description of its own would become a second type.
  if (value?.$ref) return { $ref: value.$ref.replace("#/components/schemas/", "#/$defs/") };
  return Array.isArray(value) ? value.filter((item) => !item["x-later"]) : value;
}

const { paths, components } = JSON.parse(readFileSync("../../docs/openapi.json", "utf8"), closed);
const answers = Object.values(paths)
  .filter(({ get }) => get?.operationId)
  .map(({ get }) => [get.operationId, get.responses[200].content["application/json"].schema]);
const all = {
  type: "object",
  properties: Object.fromEntries(answers),
  required: answers.map(([name]) => name),
  $defs: components.schemas,
};
const types = await compile(all, "Answers", { additionalProperties: false, bannerComment: "" });
mkdirSync("generated", { recursive: true });
writeFileSync("generated/api.d.ts", `export as namespace Api;\n\n${types}`);
