import type { Log } from "wstack";
import { natives, tell } from "./link.ts";

const FAULTS = [TypeError, ReferenceError, SyntaxError, RangeError];

/** Whether the plugin tripped, as opposed to throwing on purpose. */
export function isFault(thrown: unknown): boolean {
  return FAULTS.some((kind) => thrown instanceof kind);
}

/** With the innermost place in the plugin's own code. */
export function explain(thrown: unknown): string {
  if (!(thrown instanceof Error)) return show(thrown);
  const frames = String(thrown.stack).matchAll(/(?:\(|at )([^()\n]+):(\d+):(\d+)\)?$/gm);
  const own = [...frames].find(([, file]) => !file.startsWith("wstack:"));
  const place = own ? `${own[1]}:${natives.sourceLine(own[1], Number(own[2]), Number(own[3]))}: ` : "";
  return place + (thrown.name === "Error" ? thrown.message : String(thrown));
}

export function uncaught(thrown: unknown): void {
  tell("uncaught", { message: explain(thrown) });
}

export function show(value: unknown): string {
  if (value instanceof Error) return explain(value);
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value instanceof Map || value instanceof Set ? [...value] : value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

function writer(level: string): (...parts: unknown[]) => void {
  return (...parts) => tell("log", { level, message: parts.map(show).join(" ") });
}

const levels = { debug: writer("debug"), info: writer("info"), warn: writer("warn"), error: writer("error") };

export const console = { ...levels, log: levels.info, trace: levels.debug };

export const log: Log = Object.assign((...parts: unknown[]) => {
  const [first, ...rest] = parts;
  const isLevel = typeof first === "string" && Object.hasOwn(levels, first) && rest.length > 0;
  return isLevel ? writer(first)(...rest) : levels.info(...parts);
}, levels);
