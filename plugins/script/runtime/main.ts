// Carries out the daemon's requests: load the plugin, run its handlers, unload it.

import type { Api, Plugin } from "wstack";
import { handlers, makeApi, registerHooks, type Surroundings } from "./api.ts";
import { fetch, Headers } from "./fetch.ts";
import { type Answer, answered, type Natives, natives, tell } from "./link.ts";
import { console, explain, isFault, show, uncaught } from "./log.ts";
import { registered } from "./package.ts";
import * as timers from "./timers.ts";

interface Request {
  id: number;
  ask: keyof typeof requests;
  argument: never;
}

let plugins: Plugin[] = [];
let api: Api;

const requests = {
  async import() {
    const exported = (await import(natives.main)).default;
    const isClass = typeof exported === "function" && /^class\b/.test(String(exported));
    const own = isClass ? new exported() : typeof exported === "function" ? { setup: exported } : exported;
    const isRegistered = (it: Plugin) => it === own || (isClass && it instanceof exported);
    plugins = registered.some(isRegistered) || !own ? registered : [own, ...registered];
    if (!plugins.some((it) => it.setup ?? it.onLoad ?? it.hooks)) {
      throw new Error(`${natives.main} has no default export with \`setup\`, \`hooks\` or \`onLoad\``);
    }
    const { description, defaultConfig, configSchema } = plugins[0];
    return { description, defaultConfig, configSchema };
  },

  async setup(surroundings: Surroundings) {
    api = makeApi(surroundings);
    for (const plugin of plugins) {
      registerHooks(plugin.hooks ?? {}, plugin);
      await plugin.setup?.(api);
      await plugin.onLoad?.(api);
    }
  },

  run: ({ handler, value }: { handler: number; value: never }) => handlers.get(handler)?.(value),

  health: () => plugins.find((it) => it.health)?.health?.(),

  async teardown() {
    for (const plugin of plugins) {
      await plugin.teardown?.(api);
      await plugin.onUnload?.(api);
    }
  },
};

async function carryOut({ id, ask, argument }: Request): Promise<void> {
  try {
    tell("done", { request: id, value: await requests[ask](argument) });
  } catch (thrown) {
    const message = thrown instanceof Error ? thrown.message : show(thrown);
    tell("done", { request: id, thrown: { message, located: explain(thrown), isFault: isFault(thrown) } });
  }
}

export function start(given: Natives) {
  Object.assign(natives, given);
  Object.assign(globalThis, timers.globals, { console, fetch, Headers });
  const unhandled = new Map<unknown, unknown>();
  return {
    receive(message: Request | Answer | { timeLimitMs: number } | { ring: true }) {
      if ("ask" in message) carryOut(message);
      else if ("answers" in message) answered(message);
      else if ("timeLimitMs" in message) natives.limitTime(message.timeLimitMs);
      else timers.ring();
    },
    uncaught,
    rejected(promise: unknown, reason: unknown, isHandled: boolean) {
      if (isHandled) unhandled.delete(promise);
      else unhandled.set(promise, reason);
    },
    settled() {
      for (const reason of unhandled.values()) uncaught(reason);
      unhandled.clear();
      timers.setAlarm();
    },
  };
}
