//! A Llama checkpoint of 40 KB whose weights are a script: it asks to write `hello.txt`, and once
//! it has read "Created", it says "Done."

use crate::support::*;

const WIDTH: usize = 32;
const CALL: &str = r#"<tool_call>[{"name": "write", "arguments": {"path": "hello.txt", "content": "hi"}}]</tool_call>"#;
const WORDS: [&str; 7] = [
    "<unknown>",
    "<|im_start|>",
    "<|im_end|>",
    "assistant",
    "Created",
    CALL,
    "Done.",
];
const END: usize = 2;
const ASSISTANT: usize = 3;
const CREATED: usize = 4;
const CALLS: usize = 5;
const DONE: usize = 6;
/// The dimension in which attention notes that `CREATED` came before.
const HAS_SEEN: usize = 10;

pub fn files() -> [(&'static str, Vec<u8>); 3] {
    let shape = json!({
        "hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1,
        "rms_norm_eps": 1e-5, "rope_theta": 10000,
    });
    let mark = |id: usize| {
        json!({
            "id": id, "content": WORDS[id], "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let vocab: Value = WORDS.into_iter().zip(0..).collect();
    let tokenizer = json!({
        "added_tokens": [mark(1), mark(END)],
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "model": { "type": "WordLevel", "vocab": vocab, "unk_token": WORDS[0] },
    });
    [
        ("config.json", shape.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", weights()),
    ]
}

fn weights() -> Vec<u8> {
    let matrix = |cells: &[(usize, usize, f32)]| {
        let mut numbers = vec![0.0; WIDTH * WIDTH];
        cells
            .iter()
            .for_each(|&(row, column, value)| numbers[row * WIDTH + column] = value);
        numbers
    };
    let layer = |part: &str| format!("model.layers.0.{part}");
    let mut tensors = vec![
        (
            "model.embed_tokens".into(),
            matrix(&Vec::from_iter((0..WIDTH).map(|it| (it, it, 1.0)))),
        ),
        // With no queries and keys, attention is the mean over all tokens so far.
        (
            layer("self_attn.v_proj"),
            matrix(&[(HAS_SEEN, CREATED, 1.0)]),
        ),
        (
            layer("self_attn.o_proj"),
            matrix(&[(HAS_SEEN, HAS_SEEN, 500.0)]),
        ),
        (
            "lm_head".into(),
            matrix(&[
                (CALLS, ASSISTANT, 1.0),
                (DONE, HAS_SEEN, 1.0),
                (END, DONE, 1000.0),
            ]),
        ),
    ];
    let unused = [
        "self_attn.q_proj",
        "self_attn.k_proj",
        "mlp.gate_proj",
        "mlp.up_proj",
        "mlp.down_proj",
    ];
    tensors.extend(unused.map(|it| (layer(it), matrix(&[]))));
    let norms = [
        layer("input_layernorm"),
        layer("post_attention_layernorm"),
        "model.norm".into(),
    ];
    tensors.extend(norms.map(|it| (it, vec![1.0; WIDTH])));

    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, numbers) in tensors {
        let (start, shape) = (
            data.len(),
            if numbers.len() == WIDTH {
                json!([WIDTH])
            } else {
                json!([WIDTH, WIDTH])
            },
        );
        data.extend(numbers.iter().flat_map(|it| it.to_le_bytes()));
        header[name + ".weight"] =
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = header.to_string();
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        &data,
    ]
    .concat()
}
