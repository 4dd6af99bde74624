//! From a checkpoint as Hugging Face has it to one file of 8-bit weights, and back into memory.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::Path;

use candle_core::Device;
use candle_core::quantized::gguf_file::{self, Content, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use sha2::{Digest, Sha256};
use wstack_protocol::starter::{SHAPE, TOKENIZER, WEIGHTS};
use wstack_protocol::{Error, Result};

use crate::Progress;

pub struct Weights {
    /// The texts of `config.json` and `tokenizer.json`.
    pub shape: String,
    pub tokenizer: String,
    pub tensors: HashMap<String, QTensor>,
}

pub fn quantise(source: &Path, sha256: &BTreeMap<String, String>, target: &Path) -> Result<()> {
    verify(source, sha256)?;
    let text = |name: &str| {
        let file = source.join(name);
        fs::read_to_string(&file)
            .map(Value::String)
            .map_err(|cause| Error::io(format!("read `{}`", file.display()), cause))
    };
    let (shape, tokenizer, file) = (text(SHAPE)?, text(TOKENIZER)?, source.join(WEIGHTS));
    let tensors = convert(&file).map_err(|cause| {
        Error::config(format!(
            "`{}` holds no weights that can be used: {cause}",
            file.display()
        ))
        .hint("fetch it again; a clone without Git LFS has only a pointer to it")
    })?;

    let unfinished = target.with_extension("part");
    let write = || -> candle_core::Result<()> {
        let mut writer = BufWriter::new(File::create(&unfinished)?);
        let tensors = Vec::from_iter(tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)));
        gguf_file::write(
            &mut writer,
            &[(SHAPE, &shape), (TOKENIZER, &tokenizer)],
            &tensors,
        )?;
        writer
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .sync_all()?;
        Ok(fs::rename(&unfinished, target)?)
    };
    write().map_err(|cause| {
        _ = fs::remove_file(&unfinished);
        Error::failed(format!("cannot write `{}`: {cause}", target.display()))
            .hint("if the disk is full, free some space and try again; the download is kept")
    })
}

fn convert(file: &Path) -> candle_core::Result<Vec<(String, QTensor)>> {
    #[allow(
        unsafe_code,
        reason = "should the file change meanwhile, only this process is harmed"
    )]
    let checkpoint = unsafe { MmapedSafetensors::new(file) }?;
    let all = checkpoint.tensors();
    let mut progress = Progress::start(
        "Quantising the model, once",
        all.iter().map(|it| it.1.data().len() as u64).sum(),
    );
    let quantised = all.into_iter().map(|(name, stored)| {
        let kind = if stored.shape().len() == 1 {
            GgmlDType::F32
        } else {
            GgmlDType::Q8_0
        };
        let tensor = QTensor::quantize(&checkpoint.load(&name, &Device::Cpu)?, kind)?;
        progress.add(stored.data().len());
        Ok((name, tensor))
    });
    quantised.collect()
}

fn verify(source: &Path, sha256: &BTreeMap<String, String>) -> Result<()> {
    if sha256.is_empty() {
        return Ok(());
    }
    let total = sha256
        .keys()
        .filter_map(|it| Some(source.join(it).metadata().ok()?.len()))
        .sum();
    let mut progress = Progress::start("Checking the download", total);
    for (name, expected) in sha256 {
        let file = source.join(name);
        let found = digest(&file, &mut progress)
            .map_err(|cause| Error::io(format!("read `{}`", file.display()), cause))?;
        if !found.eq_ignore_ascii_case(expected) {
            _ = fs::remove_file(&file);
            return Err(Error::failed(format!(
                "the downloaded `{name}` does not match its checksum, and was removed"
            ))
            .hint("try again, which fetches it anew; if that fails too, a proxy or mirror is changing it"));
        }
    }
    Ok(())
}

fn digest(file: &Path, progress: &mut Progress) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(file)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut buffer)? {
            0 => {
                return Ok(hash
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            length => {
                hash.update(&buffer[..length]);
                progress.add(length);
            }
        }
    }
}

pub fn read(file: &Path) -> candle_core::Result<Weights> {
    let mut reader = BufReader::new(File::open(file)?);
    let content = Content::read(&mut reader)?;
    let text = |name: &str| match content.metadata.get(name) {
        Some(Value::String(text)) => Ok(text.clone()),
        _ => Err(candle_core::Error::msg(format!("it has no `{name}`"))),
    };
    let mut progress = Progress::start("Loading the model", content.tensor_infos.len() as u64);
    let tensors = content.tensor_infos.keys().map(|name| {
        let tensor = content.tensor(&mut reader, name, &Device::Cpu)?;
        progress.add(1);
        Ok((name.clone(), tensor))
    });
    Ok(Weights {
        tensors: tensors.collect::<candle_core::Result<_>>()?,
        shape: text(SHAPE)?,
        tokenizer: text(TOKENIZER)?,
    })
}
