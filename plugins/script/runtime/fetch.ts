// The part of the web's `fetch` that deals in text.

import { ask } from "./link.ts";

type HeadersInit = Iterable<[string, string]> | Record<string, string>;

interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: string | null;
  redirect?: "follow" | "manual";
}

interface Page {
  url: string;
  status: number;
  headers: Record<string, string>;
  body: string;
}

export class Headers extends Map<string, string> {
  constructor(init: HeadersInit = {}) {
    super(Symbol.iterator in init ? init : Object.entries(init));
  }

  override get(name: string): string | undefined {
    return super.get(name.toLowerCase());
  }

  override has(name: string): boolean {
    return super.has(name.toLowerCase());
  }

  override set(name: string, value: string): this {
    return super.set(name.toLowerCase(), String(value));
  }

  override delete(name: string): boolean {
    return super.delete(name.toLowerCase());
  }

  append(name: string, value: string): void {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }
}

export async function fetch(address: string, init: RequestInit = {}) {
  if (init.body != null && typeof init.body !== "string")
    throw new TypeError("a request's body must be a string");
  const { url, status, headers, body } = await ask<Page>("fetch", {
    url: String(address),
    method: (init.method ?? "GET").toUpperCase(),
    headers: Object.fromEntries(new Headers(init.headers)),
    body: init.body,
    follow: init.redirect !== "manual",
  });
  return {
    url,
    status,
    ok: status >= 200 && status < 300,
    headers: new Headers(headers),
    text: async () => body,
    json: async () => JSON.parse(body),
  };
}
