//! Servers that the user runs: their real context size is asked for, and they are never left to cut
//! a request.

use std::sync::{Arc, Mutex};

use crate::support::*;

const TASK: &str = "Read the three files and name the oldest fruit";

/// What is set on an Ollama server and its one model.
#[derive(Clone)]
struct Settings {
    /// From `OLLAMA_CONTEXT_LENGTH`, or the machine's memory.
    default_context: u64,
    /// The most that the model was trained for.
    trained_context: u64,
    /// The largest context that fits in memory.
    memory: u64,
    modelfile: &'static str,
    bytes_per_token: usize,
}

const USUAL: Settings = Settings {
    default_context: 4096,
    trained_context: 131_072,
    memory: u64::MAX,
    modelfile: "",
    bytes_per_token: 4,
};

#[derive(Default)]
struct State {
    loaded: Option<u64>,
    /// The requests that the model got to see, as it saw them.
    seen: Vec<Value>,
    cuts: usize,
    refusals: usize,
    reads: usize,
}

/// Behaves as Ollama does. Its model reads three files, and then answers.
struct Ollama {
    site: Site,
    state: Arc<Mutex<State>>,
}

impl Ollama {
    fn start(settings: Settings) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let site = Site::start(move |visit| {
            let request = serde_json::from_slice(&visit.body).unwrap_or_default();
            shared
                .lock()
                .unwrap()
                .answer(&settings, &visit.path, request)
        });
        Self { site, state }
    }

    fn contexts(&self) -> Vec<u64> {
        let state = self.state.lock().unwrap();
        let mut sizes: Vec<_> = state
            .seen
            .iter()
            .map(|seen| seen["options"]["num_ctx"].as_u64().unwrap())
            .collect();
        sizes.dedup();
        sizes
    }

    #[track_caller]
    fn assert_task_was_never_lost(&self) {
        let state = self.state.lock().unwrap();
        assert_eq!([state.cuts, state.reads], [0, 3]);
        for request in state
            .seen
            .iter()
            .filter(|request| request["tools"].is_array())
        {
            assert_has(request["messages"].to_string(), TASK);
        }
    }
}

impl State {
    fn answer(&mut self, settings: &Settings, path: &str, request: Value) -> Page {
        match path {
            "/api/version" => document(200, json!({ "version": "0.24.0" })),
            "/v1/models" => document(200, json!({ "data": [{ "id": "coder:latest" }] })),
            "/api/show" if request["model"] == "missing" => {
                document(404, json!({ "error": "model not found" }))
            }
            "/api/show" => {
                let facts = json!({ "general.architecture": "llama", "llama.context_length": settings.trained_context });
                let capabilities = ["completion", "tools", "thinking"];
                document(
                    200,
                    json!({ "model_info": facts, "parameters": settings.modelfile, "capabilities": capabilities }),
                )
            }
            "/api/ps" => {
                let running = self
                    .loaded
                    .map(|size| json!({ "name": "coder:latest", "context_length": size }));
                document(200, json!({ "models": Vec::from_iter(running) }))
            }
            "/api/chat" => self.chat(settings, request),
            "/v1/chat/completions" => document(
                404,
                json!({ "error": { "message": "model 'missing' not found" } }),
            ),
            _ => Page::status(404),
        }
    }

    fn chat(&mut self, settings: &Settings, mut request: Value) -> Page {
        let asked = request["options"]["num_ctx"]
            .as_u64()
            .unwrap_or(settings.default_context);
        let context = asked.min(settings.trained_context);
        if context > settings.memory {
            return document(
                500,
                json!({ "error": "model requires more system memory than is available" }),
            );
        }
        self.loaded = Some(context);
        if request["messages"] == json!([]) {
            return document(200, json!({ "done": true, "done_reason": "load" }));
        }
        let tokens = |request: &Value| {
            let bytes = request["messages"].to_string().len() + request["tools"].to_string().len();
            (bytes / settings.bytes_per_token) as u64
        };
        if tokens(&request) > context && request["truncate"] == false {
            self.refusals += 1;
            return document(
                400,
                json!({ "error": "the input length exceeds the context length" }),
            );
        }
        while tokens(&request) > context && request["messages"].as_array().unwrap().len() > 2 {
            request["messages"].as_array_mut().unwrap().remove(1);
            self.cuts += 1;
        }
        let message = self.reply_to(&request);
        let end = json!({ "done": true, "done_reason": "stop", "prompt_eval_count": tokens(&request), "eval_count": 9 });
        self.seen.push(request);
        Page::of(
            "application/x-ndjson",
            format!("{}\n{end}\n", json!({ "message": message, "done": false })),
        )
    }

    fn reply_to(&mut self, request: &Value) -> Value {
        if request["tools"].is_null() {
            return json!({ "content": "Some files were read." });
        }
        if self.reads == 3 {
            return json!({ "content": "The fig." });
        }
        self.reads += 1;
        let function =
            json!({ "name": "read", "arguments": { "path": format!("{}.txt", self.reads) } });
        json!({ "thinking": "One more.", "tool_calls": [{ "id": format!("call_{}", self.reads), "function": function }] })
    }
}

fn document(status: u16, body: Value) -> Page {
    Page {
        status,
        ..Page::of("application/json", body.to_string())
    }
}

fn world_with(ollama: &Ollama) -> World {
    let mut world = World::new();
    world.env.push(("OLLAMA_HOST", ollama.site.origin.clone()));
    for number in 1..=3 {
        world.write(
            &format!("{number}.txt"),
            format!("fruit {number} is ripe and sweet\n").repeat(190),
        );
    }
    world
}

fn run(world: &World, model: &str) -> Ran {
    world.wstack(&["run", "--model", model, TASK])
}

#[test]
fn ollamas_small_default_is_raised_and_the_whole_conversation_reaches_the_model() {
    let ollama = Ollama::start(USUAL);
    let world = world_with(&ollama);
    world.configure(json!({ "modelRuntime": {
        "maxOutputTokens": 500,
        "reasoning": { "mode": "on" },
        "parameters": { "temperature": 0.2, "keep_alive": "1h" },
    } }));

    let ran = run(&world, "ollama/coder").exits(0);

    assert_eq!(ran.stdout, "The fig.\n");
    assert_lacks(ran.stderr, "warning");
    ollama.assert_task_was_never_lost();
    let last = ollama.state.lock().unwrap().seen.pop().unwrap();
    assert_eq!(
        last["options"],
        json!({ "num_predict": 500, "temperature": 0.2, "num_ctx": 32_768 })
    );
    assert_eq!(
        json!([last["shift"], last["think"], last["keep_alive"]]),
        json!([false, true, "1h"])
    );
    assert_eq!(
        last["messages"]
            .to_string()
            .matches("is ripe and sweet")
            .count(),
        3 * 190
    );
    let [call, result] = [&last["messages"][2], &last["messages"][3]];
    assert_eq!(
        call["tool_calls"][0]["function"]["arguments"],
        json!({ "path": "1.txt" })
    );
    assert_eq!(
        json!([
            call["thinking"],
            result["tool_name"],
            result["tool_call_id"]
        ]),
        json!(["One more.", "read", "call_1"])
    );
    assert_has(
        world.wstack(&["run", "--continue", "/context"]).ok(),
        "of 28672 tokens",
    );
}

#[test]
fn a_size_that_someone_chose_holds_and_none_is_more_than_the_model_or_the_memory_takes() {
    for (settings, parameters, size) in [
        (
            Settings {
                default_context: 65_536,
                ..USUAL
            },
            json!({}),
            65_536,
        ),
        (
            Settings {
                default_context: 8192,
                ..USUAL
            },
            json!({}),
            8192,
        ),
        (
            Settings {
                modelfile: "stop    \"<end>\"\nnum_ctx    4096",
                ..USUAL
            },
            json!({}),
            4096,
        ),
        (USUAL, json!({ "num_ctx": 12_000 }), 12_000),
        (
            Settings {
                trained_context: 8192,
                ..USUAL
            },
            json!({}),
            8192,
        ),
        (
            Settings {
                memory: 10_000,
                ..USUAL
            },
            json!({}),
            8192,
        ),
        (
            Settings {
                memory: 4096,
                ..USUAL
            },
            json!({}),
            4096,
        ),
    ] {
        let ollama = Ollama::start(settings);
        let world = world_with(&ollama);
        world.configure(json!({ "modelRuntime": { "parameters": parameters } }));

        assert_eq!(run(&world, "ollama/coder").ok(), "The fig.\n");

        assert_eq!(ollama.contexts(), [size]);
        ollama.assert_task_was_never_lost();
        assert_eq!(ollama.state.lock().unwrap().refusals, 0, "{size}");
    }
}

#[test]
fn a_request_with_more_tokens_than_was_thought_is_refused_and_compacted() {
    let dense = Ollama::start(Settings {
        trained_context: 16_384,
        bytes_per_token: 1,
        ..USUAL
    });
    let world = world_with(&dense);
    world.write("1.txt", "fruit\n".repeat(1500));

    assert_eq!(run(&world, "ollama/coder").ok(), "The fig.\n");

    dense.assert_task_was_never_lost();
    assert!(dense.state.lock().unwrap().refusals > 0);
}

#[test]
fn a_prompt_that_cannot_fit_stops_the_turn() {
    let ollama = Ollama::start(Settings {
        trained_context: 4096,
        ..USUAL
    });
    let world = world_with(&ollama);

    world
        .wstack(&["run", "--model", "ollama/coder", &"word ".repeat(6000)])
        .fails(3, "too long for a context");

    assert!(ollama.state.lock().unwrap().seen.is_empty());
}

#[test]
fn ollama_is_recognised_under_another_name_and_a_missing_model_is_named() {
    let ollama = Ollama::start(USUAL);
    let world = world_with(&ollama);
    world.configure(json!({ "providers": { "gpu": { "baseUrl": ollama.site.url("/v1") } } }));

    assert_eq!(run(&world, "gpu").ok(), "The fig.\n");

    ollama.assert_task_was_never_lost();
    run(&world, "ollama/missing").fails(1, "model 'missing' not found");
}

#[test]
fn the_other_local_servers_are_asked_for_their_context() {
    let answers = [
        (
            "llamacpp",
            "/props?model=coder",
            json!({ "default_generation_settings": { "n_ctx": 8192 } }),
        ),
        (
            "vllm",
            "/v1/models",
            json!({ "data": [{ "id": "other" }, { "id": "coder", "max_model_len": 8192 }] }),
        ),
        (
            "lmstudio",
            "/api/v0/models",
            json!({ "data": [{ "id": "coder", "state": "loaded", "max_context_length": 131_072, "loaded_context_length": 8192 }] }),
        ),
    ];
    let world = World::new();
    for (provider, path, answer) in answers {
        let site = Site::start(move |visit| {
            if visit.path == path {
                document(200, answer.clone())
            } else {
                Page::status(404)
            }
        });
        for name in [provider, "gpu"] {
            world.configure(json!({ "providers": { name: { "baseUrl": site.url("/v1") } } }));

            let shown = world
                .wstack(&["run", "--model", &format!("{name}/coder"), "/context"])
                .ok();

            assert_has(shown, "of 7168 tokens");
        }
    }
}

#[test]
fn lm_studio_is_asked_again_once_the_first_request_has_loaded_the_model() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let site = Site::start(move |visit| {
        let mut seen = seen.lock().unwrap();
        if visit.path == "/api/v0/models" {
            let loaded = json!({ "id": "coder", "state": "loaded", "loaded_context_length": 8192 });
            let entry = if seen.is_empty() {
                json!({ "id": "coder", "state": "not-loaded" })
            } else {
                loaded
            };
            return document(200, json!({ "data": [entry] }));
        }
        seen.push(visit.body.len());
        let call = json!({ "id": "a", "function": { "name": "read", "arguments": r#"{"path":"big.txt"}"# } });
        let delta = if seen.len() == 1 {
            json!({ "tool_calls": [call] })
        } else {
            json!({ "content": "Read." })
        };
        let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }] });
        Page::of(
            "text/event-stream",
            format!("data: {chunk}\n\ndata: [DONE]\n\n"),
        )
    });
    let world = World::new();
    world.configure(json!({ "providers": { "lmstudio": { "baseUrl": site.url("/v1") } } }));
    world.write(
        "big.txt",
        "a line of some forty bytes, give or take\n".repeat(1200),
    );

    assert_eq!(run(&world, "lmstudio/coder").ok(), "Read.\n");

    assert!(
        requests
            .lock()
            .unwrap()
            .iter()
            .all(|bytes| *bytes < 8192 * 4)
    );
}
