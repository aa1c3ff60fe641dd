"use strict";

const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: [".cache/", ".venv/", "dist/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { ignores: ["runtime/anybolt/ui/**"], languageOptions: { globals: globals.node } },
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs" } },
  {
    files: ["runtime/anybolt/ui/**/*.js"],
    languageOptions: { globals: globals.browser, sourceType: "module" },
  },
];
