export default {
  setup(api) {
    api.registerTool({ name: "hello", description: "Greets.", inputSchema: { type: "object" }, execute: () => "Hello!" });
  },
};
