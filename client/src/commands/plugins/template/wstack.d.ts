// What a wstack plugin can use. A refusal never throws: it shows in `wstack plugins health`.

declare module "wstack" {
  export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };
  // biome-ignore lint/suspicious/noConfusingVoidType: a function without `return` must fit
  type Maybe<T> = T | void | Promise<T | void>;
  /** Takes back what was registered. */
  export type Withdraw = () => void;

  /** The module's default export: such an object, a class of them, or just the `setup` function. */
  export interface Plugin {
    name?: string;
    version?: string;
    apiVersion?: string;
    capabilities?: Record<string, boolean>;
    /** For `wstack plugins list`, if plugin.json has none. */
    description?: string;
    /** Stands under the user's `extensions.<name>`. */
    defaultConfig?: Record<string, Json>;
    /** A JSON Schema that the options must fit. */
    configSchema?: object;
    hooks?: Hooks;
    setup?(api: Api): unknown;
    /** Another name for `setup`. */
    onLoad?(api: Api): unknown;
    teardown?(api: Api): unknown;
    /** Another name for `teardown`. */
    onUnload?(api: Api): unknown;
    health?(): Maybe<{ ok: boolean; message?: string }>;
  }

  export interface Api {
    registerHook<P extends keyof Points>(point: P, hook: Hook<P>, options?: HookOptions): Withdraw;
    registerHook<P extends keyof Points>(
      point: P,
      matcher: string,
      hook: Hook<P>,
      options?: HookOptions,
    ): Withdraw;
    registerTool<Input>(tool: Tool<Input>): Withdraw;
    registerSlashCommand(command: Command): Withdraw;
    /** Asked at each turn. */
    registerSystemPromptContributor(contributor: (turn: { task: string }) => Maybe<string>): Withdraw;
    /** Hears the session's events of one type, such as `tool.result`, or `*`. */
    onEvent(type: string, listener: (event: { type: string; [field: string]: Json }) => unknown): Withdraw;
    tools: { register: Api["registerTool"] };
    slashCommands: { register: Api["registerSlashCommand"] };
    events: { on: Api["onEvent"] };
    extensions: {
      register<P extends keyof Points>(point: P, hook: Hook<P>): Withdraw;
      register(hooks: Hooks & { name?: string }): Withdraw;
    };

    /** From the project's root. `undefined` if the file is missing or refused. */
    readFile(path: string): Promise<string | undefined>;
    /** The file gets mode 0600. False if it was refused. */
    writeFile(path: string, text: string, options?: { append?: boolean }): Promise<boolean>;
    fetch: typeof fetch;
    getEnvVar(name: string): string | undefined;
    getConfig(): Record<string, Json>;
    getConfig(key: string): Json | undefined;
    config: { extensions: Record<string, Record<string, Json>> };
    log: Log;
    /** Shared by the project's sessions. */
    state: State;
    session: { id: string; projectRoot: string; transcriptPath: string; state: State };
    mailbox: {
      /** `undefined` if it was refused. */
      send(draft: Draft): Promise<Mail | undefined>;
      /** The session's unread mail, which stays unread. */
      inbox(): Promise<Mail[]>;
    };
    /** Adds to a number in `wstack plugins health`. */
    metrics: { counter(name: string, amount?: number): void };
  }

  export interface Tool<Input = Record<string, Json>> {
    name: string;
    description: string;
    inputSchema?: object;
    /** `auto` runs unasked, but only if `mutating` is false. */
    permission?: "auto" | "confirm" | "deny";
    mutating?: boolean;
    /** Anything but a string reaches the model as JSON. Throw to fail. */
    execute(input: Input, api: Api): unknown;
  }

  export interface Command {
    name: string;
    description?: string;
    /** A string or `message` is shown to the person; `prompt` goes to the model instead. */
    run(text: string, api: Api): Maybe<string | { message?: string; prompt?: string }>;
  }

  type Write = (...parts: unknown[]) => void;
  export type Log = Write & Record<"debug" | "info" | "warn" | "error", Write>;

  /** Outlives reloads and the daemon. */
  export interface State {
    get<T = Json>(key: string): Promise<T | undefined>;
    /** False if it was refused. */
    set(key: string, value: unknown): Promise<boolean>;
    delete(key: string): Promise<boolean>;
  }

  export interface Draft {
    /** An agent's name, `user` or `*`. */
    to: string;
    subject: string;
    body: string;
    type?: "note" | "ask" | "assign" | "steer" | "btw" | "broadcast" | "status" | "result" | "review";
  }
  export type Mail = Required<Draft> & { id: string; from: string; timestamp: string };

  export interface HookOptions {
    /** `*`, or tool names joined by `|`. `write` and `edit` mean any call that writes files, `bash` any command. */
    matcher?: string;
    /** With `open`, the work goes on when this hook fails at a point that guards. */
    failurePolicy?: "open" | "closed";
  }

  /** What a hook may answer with, beside the changed payload. */
  export interface Outcome {
    /** `allow` only means no objection. */
    decision?: "block" | "allow";
    reason?: string;
    /** For the model. */
    additionalContext?: string;
    modifiedInput?: Record<string, Json>;
    /** Ends the turn, for this reason. */
    endTurn?: string;
    /** At `Stop`: sends the model back to work with these words. */
    keepWorking?: string;
  }

  export type Payload<P extends keyof Points> = Points[P] & { event: P; sessionId: string; cwd: string };
  export type Hook<P extends keyof Points> = (
    payload: Payload<P>,
  ) => Maybe<(Partial<Payload<P>> & Outcome) | string>;
  export type Hooks = { [P in keyof Points]?: Hook<P> };

  export interface ToolCall {
    id: string;
    name: string;
    input: Record<string, Json>;
  }
  export interface Message {
    role: "user" | "assistant" | "tool";
    content: string;
    toolCalls?: ToolCall[];
    toolCallId?: string;
    isError?: boolean;
  }
  export type Usage = Record<"inputTokens" | "outputTokens" | "cacheReadTokens" | "cacheWriteTokens", number>;
  export type Spend = Usage & { calls: number; costUsd: number | null };
  type Counter =
    "turns" | "modelCalls" | "retries" | "inputTokens" | "outputTokens" | "toolCalls" | "toolErrors";
  interface Report {
    outcome: "completed" | "stopped" | "cancelled" | "interrupted" | "failed";
    answer: string;
    error: string | null;
    spend: Spend;
  }
  interface Call {
    callId: string;
    tool: string;
    input: Record<string, Json>;
    /** What the call writes, from the project's root. */
    files: string[];
    commands: string[];
  }
  type Result = Call & { output: string; isError: boolean; durationMs: number };
  type Named = { toolName: string; toolInput: Record<string, Json> };

  export interface Points {
    beforeRun: { turnId: string; model: string };
    onAgentStart: { turnId: string };
    beforeLLMCall: { provider: string; model: string; system: string; messages: Message[]; tools: string[] };
    onStreamEvent: { text: string; thinking: boolean };
    onError: { message: string; kind: string; model: string; attempt: number };
    onRetry: { message: string; attempt: number; delayMs: number };
    afterLLMCall: { provider: string; model: string; content: string; toolCalls: ToolCall[]; usage: Usage };
    onTokenUsage: { model: string; call: Spend; session: Spend };
    beforeToolCall: Call;
    onSubtaskCreate: { task: string };
    onSubtaskComplete: Report & { taskId: string; agent: string; task: string; filesChanged: string[] };
    onHandoff: { to: string; message: string };
    afterToolCall: Result;
    onCheckpoint: { seq: number };
    beforeVerification: { gate: string };
    afterVerification: { gate: string; passed: boolean; report: string };
    onAgentComplete: { turnId: string; answer: string };
    onMetricsEmit: {
      steps: number;
      durationMs: number;
      spend: Spend;
      counters: Record<Counter, number>;
      plugins: Record<string, { ok: boolean; counters: Record<string, number> }>;
    };
    afterRun: Report & { turnId: string };

    UserPromptSubmit: { prompt: string };
    SessionStart: object;
    SystemPrompt: { task: string };
    beforeIteration: { step: number };
    PreCompact: { manual: boolean };
    PreToolUse: Call & Named;
    PostToolUse: Result & Named & { toolResult: { content: string; isError: boolean } };
    afterIteration: { step: number };
    Stop: { answer: string; timesProlonged: number };
    SessionEnd: object;
  }
}

declare module "@wrongstack/core" {
  export * from "wstack";
}

declare module "@commander/core" {
  import type { Plugin } from "wstack";
  export type CommanderPlugin = Plugin;
  export function getHookManager(): { register(plugin: Plugin): void };
}

declare const console: Record<
  "log" | "trace" | "debug" | "info" | "warn" | "error",
  (...parts: unknown[]) => void
>;
declare const performance: { now(): number };
declare function setTimeout<A extends unknown[]>(
  callback: (...given: A) => unknown,
  ms?: number,
  ...given: A
): number;
declare const setInterval: typeof setTimeout;
declare function clearTimeout(id: number | undefined): void;
declare const clearInterval: typeof clearTimeout;
declare function queueMicrotask(callback: () => unknown): void;
declare function atob(base64: string): string;
declare function btoa(bytes: string): string;

declare class Headers extends Map<string, string> {
  constructor(init?: Iterable<[string, string]> | Record<string, string>);
  append(name: string, value: string): void;
}

/** A refused address answers with status 403, and the reason as its text. */
declare function fetch(
  address: string,
  init?: {
    method?: string;
    headers?: Iterable<[string, string]> | Record<string, string>;
    body?: string | null;
    redirect?: "follow" | "manual";
  },
): Promise<{
  url: string;
  ok: boolean;
  status: number;
  headers: Headers;
  text(): Promise<string>;
  json<T = unknown>(): Promise<T>;
}>;
