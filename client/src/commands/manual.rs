//! Shell completions and man pages, from the definition of the command line.

use std::path::PathBuf;

use clap::Args;
use clap_complete::Shell;
use wstack_protocol::{Error, Result};

use crate::output;

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

#[derive(Args)]
pub struct Man {
    /// Write a page for every command into this directory, instead of printing the main one
    #[arg(long, value_name = "DIRECTORY")]
    to: Option<PathBuf>,
}

/// Returns the whole command line, with the commands that are otherwise defined only once used.
fn definition() -> clap::Command {
    let mut whole = super::definition();
    whole.build();
    whole
}

impl Completions {
    pub(super) fn run(self) {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition(), "wstack", &mut script);
        output::result(&String::from_utf8_lossy(&script));
    }
}

impl Man {
    pub(super) fn run(self) -> Result<()> {
        let Some(directory) = self.to else {
            let mut page = Vec::new();
            clap_mangen::Man::new(definition())
                .render(&mut page)
                .map_err(Error::failed)?;
            output::result(&String::from_utf8_lossy(&page));
            return Ok(());
        };
        let failed = |cause| {
            Error::io(
                format!("write the pages to `{}`", directory.display()),
                cause,
            )
        };
        std::fs::create_dir_all(&directory).map_err(failed)?;
        clap_mangen::generate_to(definition(), &directory).map_err(failed)?;
        output::note(format!("Wrote the pages to {}.", directory.display()));
        Ok(())
    }
}
