import type { Plugin } from "wstack";

export default {
  defaultConfig: { greeting: "Hello" },

  setup(api) {
    api.registerTool<{ name: string }>({
      name: "PLUGIN_greet",
      description: "Greets someone by name.",
      inputSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
      permission: "auto",
      mutating: false,
      execute: ({ name }) => `${api.getConfig("greeting")}, ${name}!`,
    });

    api.registerHook("afterToolCall", ({ tool, durationMs }) => {
      api.metrics.counter("calls");
      api.log.debug(`${tool} took ${durationMs} ms`);
    });
  },
} satisfies Plugin;
