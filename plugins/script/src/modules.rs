//! What `import` can reach: the plugin's own files and the runtime.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::Declared;
use rquickjs::{Ctx, Exception, Module, Result};

use crate::typescript::{self, LineMap};

pub const RUNTIME: &str = "wstack:/main.ts";
const PACKAGE: &str = "wstack:/package.ts";
/// The names under which plugins import their types.
const PACKAGE_NAMES: [&str; 3] = ["wstack", "@wrongstack/core", "@commander/core"];

const RUNTIME_FILES: [(&str, &str); 7] = [
    (RUNTIME, include_str!("../runtime/main.ts")),
    (PACKAGE, include_str!("../runtime/package.ts")),
    ("wstack:/api.ts", include_str!("../runtime/api.ts")),
    ("wstack:/fetch.ts", include_str!("../runtime/fetch.ts")),
    ("wstack:/link.ts", include_str!("../runtime/link.ts")),
    ("wstack:/log.ts", include_str!("../runtime/log.ts")),
    ("wstack:/timers.ts", include_str!("../runtime/timers.ts")),
];

#[derive(Clone)]
pub struct Modules {
    files: Rc<BTreeMap<String, String>>,
    lines: Rc<RefCell<HashMap<String, LineMap>>>,
}

impl Modules {
    pub fn new(mut files: BTreeMap<String, String>) -> Self {
        files.extend(RUNTIME_FILES.map(|(name, source)| (name.into(), source.into())));
        Self {
            files: files.into(),
            lines: Rc::default(),
        }
    }

    pub fn source_line(&self, file: &str, line: u32, column: u32) -> u32 {
        self.lines
            .borrow()
            .get(file)
            .map_or(line, |lines| lines.source_line(line, column))
    }

    /// Compiles a module and all that it imports.
    pub fn declare<'js>(&self, cx: &Ctx<'js>, name: &str) -> Result<Module<'js, Declared>> {
        let refuse = |problem: String| Exception::throw_message(cx, &problem);
        let source = self
            .files
            .get(name)
            .ok_or_else(|| refuse(format!("there is no module `{name}`")))?;
        if name.ends_with(".json") {
            let at = |it: serde_json::Error| {
                refuse(format!(
                    "{name}:{}:{}: not valid JSON",
                    it.line(),
                    it.column()
                ))
            };
            serde_json::from_str::<serde::de::IgnoredAny>(source).map_err(at)?;
            let text = serde_json::Value::from(source.as_str());
            return Module::declare(
                cx.clone(),
                name,
                format!("export default JSON.parse({text})"),
            );
        }
        let compiled = typescript::compile(name, source).map_err(refuse)?;
        self.lines.borrow_mut().insert(name.into(), compiled.lines);
        Module::declare(cx.clone(), name, compiled.code)
    }

    /// As TypeScript does, it takes `./a` and `./a.js` for `a.ts`.
    fn find(&self, importer: &str, path: &str) -> Option<String> {
        let mut parts: Vec<_> = importer.split('/').collect();
        parts.pop();
        for part in path.split('/') {
            match part {
                "." | "" => {}
                ".." => _ = parts.pop()?,
                name => parts.push(name),
            }
        }
        let path = parts.join("/");
        let typed = path.strip_suffix("js").map(|stem| format!("{stem}ts"));
        let completed =
            ["", ".ts", ".js", "/index.ts", "/index.js"].map(|end| format!("{path}{end}"));
        completed
            .into_iter()
            .chain(typed)
            .find(|name| self.files.contains_key(name))
    }
}

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        cx: &Ctx<'js>,
        importer: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        let found = match name {
            _ if PACKAGE_NAMES.contains(&name) => Ok(PACKAGE.into()),
            _ if name.starts_with('.') => self
                .find(importer, name)
                .ok_or("the plugin's folder has no such module"),
            _ if self.files.contains_key(name) => Ok(name.into()),
            _ => Err(
                "there is no Node.js here and `node_modules` is not read; bundle what the plugin needs",
            ),
        };
        found.map_err(|why| {
            let quoted = |line: &str| {
                [format!("'{name}'"), format!("\"{name}\"")]
                    .iter()
                    .any(|it| line.contains(it))
            };
            let line = self
                .files
                .get(importer)
                .and_then(|source| source.lines().position(quoted));
            let line = line.map(|at| format!(":{}", at + 1)).unwrap_or_default();
            Exception::throw_message(
                cx,
                &format!("{importer}{line}: cannot import `{name}`: {why}"),
            )
        })
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        cx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js, Declared>> {
        self.declare(cx, name)
    }
}
