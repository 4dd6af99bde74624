// An agent built on the official MCP client. The test decides what it does, in JSON lines on stdio.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [cwd, command, ...args] = process.argv.slice(1);
const env = /** @type {Record<string, string>} */ (process.env);
const client = new Client({ name: "codex-mcp-client", version: "1" });
await client.connect(new StdioClientTransport({ command, args, cwd, env }));

/** @param {object} message */
const tell = (message) => console.log(JSON.stringify(message));
/** @type {AbortController[]} */
const calls = [];

/** @type {Record<string, (params: never) => Promise<unknown>>} */
const methods = {
  instructions: async () => client.getInstructions(),
  list: () => client.listTools(),
  call: (params) => {
    const call = new AbortController();
    calls.push(call);
    return client.callTool(params, undefined, { signal: call.signal });
  },
  abort: () => {
    for (const call of calls) call.abort();
    return client.ping();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{id: number, method: string, params: never}} */
  const { id, method, params } = JSON.parse(line);
  methods[method](params).then(
    (result) => tell({ id, result }),
    ({ code, message }) => tell({ id, error: { code, message } }),
  );
}
await client.close();
