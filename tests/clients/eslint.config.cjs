const globals = require("globals");

module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/*.html"], plugins: { html: require("eslint-plugin-html") }, languageOptions: { globals: globals.browser } },
];
