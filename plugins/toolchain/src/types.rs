use wstack_api::{Error, Result};

use crate::run::words_of;
use crate::{Diagnostic, Invocation, Language, Task, Toolchain, parse};

impl Toolchain<'_> {
    /// Checks the whole package; see [`Package::type_scope`](crate::Package::type_scope).
    pub async fn check_types(&self, ts_config: &str) -> Result<Vec<Diagnostic>> {
        self.perform(self.type_check(ts_config, false)?).await
    }

    /// Runs a checker from config.
    pub async fn check_with(&self, command: &str) -> Result<Vec<Diagnostic>> {
        self.perform(self.checking(self.command(&words_of(command)?)?))
            .await
    }

    /// Rust and Go have only one mode, so `strict` asks nothing more of them.
    pub fn type_check(&self, ts_config: &str, strict: bool) -> Result<Task<Vec<Diagnostic>>> {
        let command = match self.package.language {
            Language::JavaScript => return self.tsc(ts_config, strict),
            Language::Go => self.command(&["go", "vet", "./..."])?,
            Language::Rust => {
                let words = [
                    "cargo",
                    "check",
                    "--all-targets",
                    "--keep-going",
                    "--message-format=json",
                ];
                let command = self
                    .command(&words)?
                    .and_if(self.package.is_cargo_workspace(), "--workspace");
                let base = self.package.cargo_workspace().to_owned();
                return Ok(Task::new(command, move |ran| {
                    ran.findings(parse::cargo(&ran.stdout, &base))
                }));
            }
            Language::Python if self.choose(&["mypy", "pyright"])? == "mypy" => self
                .command(&[
                    "mypy",
                    "--show-column-numbers",
                    "--no-pretty",
                    "--no-color-output",
                ])?
                .and_if(strict, "--strict")
                .and(["."]),
            Language::Python if strict => {
                return Err(Error::invalid("pyright has no option for `strict`")
                    .hint("set `typeCheckingMode` to `strict` in its config"));
            }
            Language::Python => {
                // Without Node, pyright's Python wrapper would download one.
                self.find("node")?;
                self.command(&["pyright", "--outputjson"])?
            }
        };
        Ok(self.checking(command))
    }

    fn checking(&self, command: Invocation) -> Task<Vec<Diagnostic>> {
        let base = self.package.directory.clone();
        Task::new(command, move |ran| {
            ran.findings(parse::any(&ran.stdout, &ran.stderr, &base))
        })
    }

    fn tsc(&self, config: &str, strict: bool) -> Result<Task<Vec<Diagnostic>>> {
        // With `--project`, a config that only refers to others checks nothing and succeeds.
        let text = wstack_text::read(self.package.directory.join(config)).unwrap_or_default();
        let text: String = text.split_whitespace().collect();
        let only_refers = text.contains(r#""references""#)
            && text.contains(r#""files":[]"#)
            && !text.contains(r#""include""#);
        if only_refers && strict {
            return Err(Error::invalid(format!(
                "`{config}` only refers to other configs, and tsc cannot make those `strict`"
            ))
            .hint("name one of them as `project`"));
        }
        let how = if only_refers { "--build" } else { "--project" };
        let command = self.command(&["tsc", how, config, "--noEmit", "--pretty", "false"])?;
        let (base, config) = (self.package.directory.clone(), config.to_owned());
        Ok(Task::new(command.and_if(strict, "--strict"), move |ran| {
            let found = ran.findings(parse::any(&ran.stdout, &ran.stderr, &base))?;
            // An error in its config can keep tsc from looking at the code.
            match found.iter().find(|it| it.file.ends_with(&config)) {
                Some(bad) => Err(Error::config(format!(
                    "tsc rejects line {} of `{config}`: {}",
                    bad.line, bad.message
                ))
                .hint("fix that first")),
                None => Ok(found),
            }
        }))
    }
}
