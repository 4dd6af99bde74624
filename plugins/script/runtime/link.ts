// The line to the daemon.

export interface Natives {
  main: string;
  send(line: string): void;
  sourceLine(file: string, line: number, column: number): number;
  limitTime(ms: number): void;
}

export interface Answer {
  answers: number;
  value?: unknown;
  error?: string;
}

export const natives = {} as Natives;

const waiting = new Map<number, (answer: Answer) => void>();
let lastId = 0;

export function newId(): number {
  return ++lastId;
}

export function tell(op: string, fields: object = {}): void {
  const message = { ...fields, op };
  const line = JSON.stringify(message);
  // Half of a character, as `slice` may leave one, is not valid on the other side.
  const mend = (_: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value);
  natives.send(line.includes("\\ud") ? JSON.stringify(message, mend) : line);
}

export function ask<T>(op: string, fields: object = {}): Promise<T> {
  return new Promise((resolve, reject) => {
    const id = newId();
    tell(op, { ...fields, id });
    waiting.set(id, ({ value, error }) =>
      error ? reject(new Error(error)) : resolve((value ?? undefined) as T),
    );
  });
}

export function answered(answer: Answer): void {
  waiting.get(answer.answers)?.(answer);
  waiting.delete(answer.answers);
}
