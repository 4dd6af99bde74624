// What a plugin is handed. It only words requests; the daemon decides on them.

import type { Api, Command, HookOptions, Json, State, Tool } from "wstack";
import { fetch } from "./fetch.ts";
import { ask, newId, tell } from "./link.ts";
import { log } from "./log.ts";

type Handler = (argument: never) => unknown;

export interface Surroundings {
  name: string;
  config: Record<string, Json>;
  env: Record<string, string | null>;
  session: { id: string; projectRoot: string; transcriptPath: string };
}

export const handlers = new Map<number, Handler>();

function offer(op: string, fields: object, handler: Handler): () => void {
  const id = newId();
  handlers.set(id, handler);
  tell(op, { ...fields, handler: id });
  return () => {
    handlers.delete(id);
    tell("withdraw", { handler: id });
  };
}

function expectFunction(value: unknown, what: string): asserts value is Handler {
  if (typeof value !== "function") throw new TypeError(`${what} must be a function`);
}

/** The matcher may stand before the handler, or among the options after it. */
export function registerHook(point: string, ...rest: unknown[]): () => void {
  const [matcher, handler, options] = typeof rest[0] === "function" ? [undefined, ...rest] : rest;
  expectFunction(handler, `the hook for ${point}`);
  const given = (options ?? {}) as HookOptions;
  return offer(
    "hook",
    {
      point,
      matcher: [matcher ?? given.matcher ?? "*"].flat().join("|"),
      failurePolicy: given.failurePolicy,
    },
    handler,
  );
}

export function registerHooks(hooks: object, owner: object): () => void {
  const functions = Object.entries(hooks).filter(([, hook]) => typeof hook === "function");
  const undo = functions.map(([point, hook]) => registerHook(point, hook.bind(owner)));
  return () => {
    for (const withdraw of undo) withdraw();
  };
}

function state(scope: "project" | "session"): State {
  return {
    get: (key) => ask("getState", { scope, key }),
    set: (key, value) => ask("setState", { scope, key, value }),
    delete: (key) => ask("setState", { scope, key }),
  };
}

export function makeApi({ name, config, env, session }: Surroundings): Api {
  const registerTool = (tool: Tool<never>) => {
    expectFunction(tool.execute, `\`execute\` of the tool ${tool.name}`);
    const { description, inputSchema, permission, mutating } = tool;
    const run = (input: never) => tool.execute(input, api);
    return offer("tool", { name: tool.name, description, inputSchema, permission, mutating }, run);
  };
  const registerSlashCommand = (command: Command) => {
    expectFunction(command.run, `\`run\` of the command ${command.name}`);
    const run = (text: string) => command.run(text, api);
    return offer("command", { name: command.name, description: command.description }, run);
  };
  const onEvent: Api["onEvent"] = (type, listener) => registerHook("OnEvent", type, listener);
  const api: Api = {
    registerHook,
    registerTool,
    registerSlashCommand,
    registerSystemPromptContributor: (contributor) => registerHook("SystemPrompt", contributor),
    onEvent,
    tools: { register: registerTool },
    slashCommands: { register: registerSlashCommand },
    events: { on: onEvent },
    extensions: {
      register: (what: string | object, handler?: unknown) =>
        typeof what === "string" ? registerHook(what, handler) : registerHooks(what, what),
    },
    readFile: (path) => ask("readFile", { path }),
    writeFile: (path, text, options) => ask("writeFile", { path, text, append: options?.append }),
    fetch,
    getEnvVar(variable) {
      if (Object.hasOwn(env, variable)) return env[variable] ?? undefined;
      tell("missVariable", { name: String(variable) });
      return undefined;
    },
    getConfig: ((key?: string) => (key === undefined ? config : config[key])) as Api["getConfig"],
    config: { extensions: { [name]: config } },
    log,
    state: state("project"),
    session: { ...session, state: state("session") },
    mailbox: { send: (draft) => ask("sendMail", { draft }), inbox: () => ask("readMail") },
    metrics: { counter: (counter, amount = 1) => tell("count", { name: counter, amount }) },
  };
  return api;
}
