//! The Llama architecture, from candle's operations. Unlike candle's own, its cache can be cut back
//! to any prefix, and is not copied for each token.

use std::collections::HashMap;

use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{DType, Device, Error, Module, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;
use serde::Deserialize;
use wstack_protocol::starter::CONTEXT_TOKENS;

/// From `config.json`.
#[derive(Deserialize)]
pub struct Shape {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
}

pub struct Llama {
    shape: Shape,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    head: QMatMul,
    /// Of each position's rotation.
    cosines: Tensor,
    sines: Tensor,
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    output: QMatMul,
    feed_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
    /// By head and position. Their pages take memory only once they are written.
    keys: Tensor,
    values: Tensor,
}

struct Parts(HashMap<String, QTensor>);

impl Parts {
    fn take(&mut self, name: &str) -> Result<QTensor> {
        self.0
            .remove(&format!("{name}.weight"))
            .ok_or_else(|| Error::msg(format!("it has no `{name}`")))
    }

    fn matrix(&mut self, name: &str) -> Result<QMatMul> {
        QMatMul::from_qtensor(self.take(name)?)
    }

    fn vector(&mut self, name: &str) -> Result<Tensor> {
        self.take(name)?.dequantize(&Device::Cpu)
    }
}

impl Llama {
    pub fn new(shape: Shape, tensors: HashMap<String, QTensor>) -> Result<Self> {
        let (mut parts, Some(width)) = (
            Parts(tensors),
            shape.hidden_size.checked_div(shape.num_attention_heads),
        ) else {
            return Err(Error::msg("it has no attention heads"));
        };
        let cache = || {
            Tensor::zeros(
                (shape.num_key_value_heads, CONTEXT_TOKENS, width),
                DType::F32,
                &Device::Cpu,
            )
        };
        let layer = |number| {
            let name = |part| format!("model.layers.{number}.{part}");
            Ok(Layer {
                attention_norm: parts.vector(&name("input_layernorm"))?,
                query: parts.matrix(&name("self_attn.q_proj"))?,
                key: parts.matrix(&name("self_attn.k_proj"))?,
                value: parts.matrix(&name("self_attn.v_proj"))?,
                output: parts.matrix(&name("self_attn.o_proj"))?,
                feed_norm: parts.vector(&name("post_attention_layernorm"))?,
                gate: parts.matrix(&name("mlp.gate_proj"))?,
                up: parts.matrix(&name("mlp.up_proj"))?,
                down: parts.matrix(&name("mlp.down_proj"))?,
                keys: cache()?,
                values: cache()?,
            })
        };
        let layers = (0..shape.num_hidden_layers)
            .map(layer)
            .collect::<Result<_>>()?;
        let embedding = parts.matrix("model.embed_tokens")?;
        let speeds = Vec::from_iter(
            (0..width / 2).map(|it| shape.rope_theta.powf(-2.0 * it as f32 / width as f32)),
        );
        let angles = (0..CONTEXT_TOKENS)
            .flat_map(|position| speeds.iter().map(move |it| position as f32 * it));
        let angles =
            Tensor::from_iter(angles, &Device::Cpu)?.reshape((CONTEXT_TOKENS, width / 2))?;
        Ok(Self {
            head: parts
                .matrix("lm_head")
                .unwrap_or_else(|_| embedding.clone()),
            norm: parts.vector("model.norm")?,
            cosines: angles.cos()?,
            sines: angles.sin()?,
            shape,
            embedding,
            layers,
        })
    }

    /// Reads `tokens` as those from `position` on, and scores each token that could come next.
    pub fn read(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f32>> {
        let epsilon = self.shape.rms_norm_eps;
        let (count, end) = (tokens.len(), position + tokens.len());
        let sees = |row| {
            (0..end).map(move |column| {
                if column > position + row {
                    f32::NEG_INFINITY
                } else {
                    0.0
                }
            })
        };
        let mask =
            Tensor::from_iter((0..count).flat_map(sees), &Device::Cpu)?.reshape((count, end))?;
        let mut state = self
            .embedding
            .embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &self.layers {
            state = (self.attend(
                layer,
                &rms_norm(&state, &layer.attention_norm, epsilon)?,
                position,
                &mask,
            )? + state)?;
            let input = rms_norm(&state, &layer.feed_norm, epsilon)?;
            state = (layer
                .down
                .forward(&(layer.gate.forward(&input)?.silu()? * layer.up.forward(&input)?)?)?
                + state)?;
        }
        let last = rms_norm(
            &state.narrow(0, count - 1, 1)?.force_contiguous()?,
            &self.norm,
            epsilon,
        )?;
        self.head.forward(&last)?.flatten_all()?.to_vec1()
    }

    fn attend(
        &self,
        layer: &Layer,
        input: &Tensor,
        position: usize,
        mask: &Tensor,
    ) -> Result<Tensor> {
        let ((count, end), heads) = (mask.dims2()?, self.shape.num_attention_heads);
        let (width, groups) = (
            self.shape.hidden_size / heads,
            self.shape.num_key_value_heads,
        );
        let by_head = |matrix: &QMatMul| {
            matrix
                .forward(input)?
                .reshape((count, (), width))?
                .transpose(0, 1)?
                .contiguous()
        };
        let (cosines, sines) = (
            self.cosines.narrow(0, position, count)?,
            self.sines.narrow(0, position, count)?,
        );
        let rotated = |matrix| rope(&by_head(matrix)?.unsqueeze(0)?, &cosines, &sines)?.squeeze(0);
        layer.keys.slice_set(&rotated(&layer.key)?, 1, position)?;
        layer
            .values
            .slice_set(&by_head(&layer.value)?, 1, position)?;

        // Heads that share their keys are one taller matrix.
        let queries =
            (rotated(&layer.query)? / (width as f64).sqrt())?.reshape((groups, (), width))?;
        let scores = queries
            .matmul(&layer.keys.narrow(1, 0, end)?.t()?)?
            .reshape((heads, count, end))?;
        let shares = softmax_last_dim(&scores.broadcast_add(mask)?)?.reshape((groups, (), end))?;
        let mixed = shares
            .matmul(&layer.values.narrow(1, 0, end)?)?
            .reshape((heads, count, width))?;
        layer
            .output
            .forward(&mixed.transpose(0, 1)?.reshape((count, heads * width))?)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::GgmlDType;

    use super::*;

    fn random_model() -> Llama {
        let mut random = fastrand::Rng::with_seed(3);
        let mut sizes = vec![
            ("model.embed_tokens".to_owned(), vec![20, 64]),
            ("model.norm".into(), vec![64]),
        ];
        for layer in 0..2 {
            let parts = [
                ("input_layernorm post_attention_layernorm", vec![64]),
                ("self_attn.k_proj self_attn.v_proj", vec![32, 64]),
                (
                    "self_attn.q_proj self_attn.o_proj mlp.gate_proj mlp.up_proj mlp.down_proj",
                    vec![64, 64],
                ),
            ];
            for (names, size) in parts {
                sizes.extend(
                    names
                        .split(' ')
                        .map(|it| (format!("model.layers.{layer}.{it}"), size.clone())),
                );
            }
        }
        let tensors = sizes.into_iter().map(|(name, size)| {
            let numbers = Vec::from_iter((0..size.iter().product()).map(|_| random.f32() - 0.5));
            let tensor = Tensor::from_vec(numbers, size, &Device::Cpu).unwrap();
            (
                name + ".weight",
                QTensor::quantize(&tensor, GgmlDType::F32).unwrap(),
            )
        });
        let shape = Shape {
            hidden_size: 64,
            num_hidden_layers: 2,
            num_attention_heads: 4,
            num_key_value_heads: 2,
            rms_norm_eps: 1e-5,
            rope_theta: 10_000.0,
        };
        Llama::new(shape, tensors.collect()).unwrap()
    }

    #[test]
    fn a_cache_that_was_cut_back_gives_the_scores_of_a_fresh_reading() {
        let distance = |a: &[f32], b: &[f32]| {
            a.iter()
                .zip(b)
                .map(|(a, b)| (a - b).abs())
                .fold(0.0, f32::max)
        };
        let fresh = random_model().read(&[1, 2, 3, 4, 5, 6], 0).unwrap();

        let mut model = random_model();
        let other = model.read(&[1, 2, 3, 9, 9, 6, 9], 0).unwrap();
        model.read(&[4, 5], 3).unwrap();
        let reused = model.read(&[6], 5).unwrap();

        assert!(distance(&fresh, &reused) < 1e-3 && distance(&fresh, &other) > 0.1);
        assert!(
            distance(
                &fresh,
                &random_model().read(&[2, 1, 3, 4, 5, 6], 0).unwrap()
            ) > 1e-2,
            "order counts"
        );
    }
}
