// An editor built on the official ACP client. The test decides what it does, in JSON lines on stdio.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";

const [cwd, program, ...args] = process.argv.slice(1);
const agent = spawn(program, args, { cwd, stdio: ["pipe", "pipe", "inherit"] });
agent.on("exit", (status) => process.exit(status ?? 1));

/** @param {object} message */
const tell = (message) => console.log(JSON.stringify(message));
/** @type {Map<unknown, (result: never) => void>} */
const waiting = new Map();

/**
 * @param {string} method
 * @returns {(request: {params: unknown, requestId: unknown, signal: AbortSignal}) => Promise<never>}
 */
const askTest = (method) => (request) =>
  new Promise((resolve, reject) => {
    waiting.set(request.requestId, resolve);
    request.signal.addEventListener("abort", () => {
      tell({ method: "withdrawn", asked: request.requestId });
      reject(request.signal.reason);
    });
    tell({ method, asked: request.requestId, params: request.params });
  });

const connection = client({ name: "test" })
  .onNotification("session/update", ({ params }) => tell(params))
  .onRequest("session/request_permission", askTest("permission"))
  .onRequest("fs/read_text_file", askTest("read"))
  .onRequest("fs/write_text_file", askTest("write"))
  .connect(
    ndJsonStream(
      Writable.toWeb(agent.stdin),
      /** @type {ReadableStream<Uint8Array>} */ (Readable.toWeb(agent.stdout)),
    ),
  );

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{id?: number, asked?: unknown, method: string, params: never}} */
  const { id, asked, method, params } = JSON.parse(line);
  if (asked !== undefined) {
    waiting.get(asked)?.(params);
  } else if (id === undefined) {
    await connection.agent.notify(method, params);
  } else {
    connection.agent.request(method, params).then(
      (result) => tell({ id, result }),
      ({ code, message }) => tell({ id, error: { code, message } }),
    );
  }
}
agent.stdin.end();
