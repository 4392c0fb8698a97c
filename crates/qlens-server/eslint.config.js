import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["web/**"], languageOptions: { globals: globals.browser } },
  { files: ["*.js"], languageOptions: { globals: globals.node } },
  { files: ["browser-tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
