//! Checks a module's syntax, and turns TypeScript into JavaScript.

use std::path::Path;

use oxc_allocator::Allocator;
use oxc_codegen::{Codegen, CodegenOptions};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_transformer::{TransformOptions, Transformer};

pub struct Compiled {
    pub code: String,
    pub lines: LineMap,
}

/// Places in the generated code, in order, each with its line in the source. All count from 0.
#[derive(Default)]
pub struct LineMap(Vec<((u32, u32), u32)>);

impl LineMap {
    /// These count from 1, as a stack trace does.
    pub fn source_line(&self, line: u32, column: u32) -> u32 {
        let place = (line.saturating_sub(1), column.saturating_sub(1));
        let first_on_line = self.0.partition_point(|((at, _), _)| *at < place.0);
        let before = self
            .0
            .partition_point(|(at, _)| *at <= place)
            .saturating_sub(1);
        self.0
            .get(before.max(first_on_line))
            .map_or(line, |(_, source)| source + 1)
    }
}

/// An error starts with `file:line:column`.
pub fn compile(file: &str, source: &str) -> Result<Compiled, String> {
    macro_rules! refuse_errors {
        ($step:expr) => {
            if let Some(error) = $step.diagnostics.errors().next() {
                let offset = error
                    .labels
                    .iter()
                    .map(|label| label.offset() as usize)
                    .max()
                    .unwrap_or_default();
                return Err(format!(
                    "{}: {}",
                    place(file, source, offset),
                    error.message
                ));
            }
        };
    }
    let is_typescript = file.ends_with("ts");
    let (memory, path) = (Allocator::default(), Path::new(file));
    let mut parsed = Parser::new(
        &memory,
        source,
        SourceType::mjs().with_typescript(is_typescript),
    )
    .parse();
    refuse_errors!(parsed);
    let analysed = SemanticBuilder::new()
        .with_check_syntax_error(true)
        .with_enum_eval(true)
        .build(&parsed.program);
    refuse_errors!(analysed);
    if !is_typescript {
        return Ok(Compiled {
            code: source.into(),
            lines: LineMap::default(),
        });
    }
    let scopes = analysed.semantic.into_scoping();
    let transformer = Transformer::new(&memory, path, &TransformOptions::default());
    refuse_errors!(transformer.build_with_scoping(scopes, &mut parsed.program));
    let options = CodegenOptions {
        source_map_path: Some(path.into()),
        ..CodegenOptions::default()
    };
    let generated = Codegen::new().with_options(options).build(&parsed.program);
    let tokens = generated.map.iter().flat_map(|map| map.get_tokens());
    let lines = LineMap(
        tokens
            .map(|it| ((it.get_dst_line(), it.get_dst_col()), it.get_src_line()))
            .collect(),
    );
    Ok(Compiled {
        code: generated.code,
        lines,
    })
}

fn place(file: &str, source: &str, offset: usize) -> String {
    let before = &source[..source.floor_char_boundary(offset)];
    let column = before
        .rsplit('\n')
        .next()
        .unwrap_or_default()
        .chars()
        .count();
    format!("{file}:{}:{}", before.matches('\n').count() + 1, column + 1)
}
