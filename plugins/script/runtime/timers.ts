// The process only ever waits for the daemon, so the daemon also rings for the next timer.

import { newId, tell } from "./link.ts";
import { uncaught } from "./log.ts";

interface Timer {
  due: number;
  every?: number;
  run(): unknown;
}

type Callback = (...given: unknown[]) => unknown;

const timers = new Map<number, Timer>();
let alarm = Number.POSITIVE_INFINITY;

function starter(repeats: boolean) {
  return (callback: Callback, ms = 0, ...given: unknown[]): number => {
    const [id, delay] = [newId(), Math.max(Number(ms) || 0, 1)];
    timers.set(id, {
      due: performance.now() + delay,
      every: repeats ? delay : undefined,
      run: () => callback(...given),
    });
    return id;
  };
}

function clear(id: number): void {
  timers.delete(id);
}

export const globals = {
  setTimeout: starter(false),
  setInterval: starter(true),
  clearTimeout: clear,
  clearInterval: clear,
};

function earliest(): [number, Timer] | undefined {
  let found: [number, Timer] | undefined;
  for (const entry of timers) if (!found || entry[1].due < found[1].due) found = entry;
  return found;
}

/** Runs one timer, so that its promises settle before the next runs. */
export function ring(): void {
  alarm = Number.POSITIVE_INFINITY;
  const [id, timer] = earliest() ?? [];
  if (!id || !timer || timer.due > performance.now()) return;
  if (timer.every) timer.due = performance.now() + timer.every;
  else timers.delete(id);
  try {
    timer.run();
  } catch (thrown) {
    uncaught(thrown);
  }
}

export function setAlarm(): void {
  const due = earliest()?.[1].due;
  if (due === undefined || due >= alarm) return;
  alarm = due;
  tell("alarm", { ms: Math.min(Math.max(Math.ceil(due - performance.now()), 0), 2 ** 31) });
}
