//! Which shell runs a command line, and how the line reaches it.

use std::path::{Path, PathBuf};

use crate::{Environment, Error, Process, Result};

const COMMAND_VARIABLE: &str = "WSTACK_COMMAND";

impl Process {
    /// Returns the process for a model's command. Rules and guards read it as bash, so no shell
    /// with another grammar may run it.
    pub fn bash(command: &str, env: &Environment) -> Result<Self> {
        let bash = find_bash(env)?;
        Ok(if cfg!(windows) {
            through_variable(bash, command)
        } else {
            Self::new(bash, ["-c", "--", command])
        })
    }

    /// Returns the process for a command line from config. A project shares those between systems,
    /// so Windows uses bash if it has one.
    pub fn shell(command: &str, env: &Environment) -> Self {
        if cfg!(unix) {
            return Self::new("/bin/sh", ["-c", command]);
        }
        Self::bash(command, env).unwrap_or_else(|_| Self {
            verbatim: true,
            ..Self::new(
                env.get("ComSpec").unwrap_or("cmd"),
                ["/D", "/S", "/C", &format!("\"{command}\"")],
            )
        })
    }
}

/// Returns the program behind the `bash` tool.
pub fn find_bash(env: &Environment) -> Result<PathBuf> {
    if cfg!(windows) {
        return windows_bash(env).ok_or_else(|| {
            Error::not_found("bash is not installed").hint(
                "`exec` runs a program without a shell; the user can install Git for Windows, which has bash",
            )
        });
    }
    let mut candidates = folders_on_path(env)
        .map(|folder| folder.join("bash"))
        .chain(["/bin/bash".into()]);
    Ok(candidates
        .find(|bash| bash.is_file())
        .unwrap_or_else(|| "/bin/sh".into()))
}

/// Returns the system's name, with what a model that expects Linux would get wrong there.
pub fn describe_system(env: &Environment) -> &'static str {
    match std::env::consts::OS {
        "macos" => "macOS, with BSD tools and perhaps bash 3.2",
        "windows" if find_bash(env).is_ok() => {
            "Windows. Commands run in bash, not cmd or PowerShell; write paths as C:/a/b"
        }
        "windows" => "Windows, without bash. Run programs with the tool `exec`",
        other => other,
    }
}

/// Git's bash, else another on `PATH`. Never WSL's launcher: it runs another system's programs, on
/// other paths.
fn windows_bash(env: &Environment) -> Option<PathBuf> {
    let with_git = folders_on_path(env).filter(|folder| folder.join("git.exe").is_file());
    // Git is in `cmd`, `bin` or `mingw64/bin`.
    let around_git = with_git.flat_map(|folder| {
        folder
            .ancestors()
            .skip(1)
            .take(2)
            .map(PathBuf::from)
            .collect::<Vec<_>>()
    });
    let usual = [("ProgramFiles", "Git"), ("LOCALAPPDATA", "Programs/Git")]
        .into_iter()
        .filter_map(|(variable, folder)| Some(Path::new(env.get(variable)?).join(folder)));
    let has_launcher = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default();
        ["System32", "Sysnative", "WindowsApps"]
            .iter()
            .any(|launcher| name.eq_ignore_ascii_case(launcher))
    };
    let others = folders_on_path(env).filter(|folder| !has_launcher(folder));
    let folders = around_git
        .chain(usual)
        .map(|git| git.join("bin"))
        .chain(others);
    folders
        .map(|folder| folder.join("bash.exe"))
        .find(|bash| bash.is_file())
}

/// A relative entry would let a repository bring its own shell.
fn folders_on_path(env: &Environment) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(env.get("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute())
}

/// On Windows, bash splits its own command line, and changes the backslashes and wildcards in it.
fn through_variable(bash: PathBuf, command: &str) -> Process {
    let line = format!("eval \"unset {COMMAND_VARIABLE}; ${COMMAND_VARIABLE}\"");
    Process {
        env: vec![(COMMAND_VARIABLE.into(), command.into())],
        ..Process::new(bash, ["-c", &line])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_prefers_git_s_bash_and_never_takes_wsl_s() {
        let disk = tempfile::tempdir().unwrap();
        for file in [
            "System32/bash.exe",
            "msys/bash.exe",
            "Git/cmd/git.exe",
            "Git/bin/bash.exe",
        ] {
            let file = disk.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let found = |folders: &[&str]| {
            let path = std::env::join_paths(folders.iter().map(|folder| disk.path().join(folder)))
                .unwrap();
            windows_bash(&Environment::new(
                [("PATH".into(), path.into_string().unwrap())].into(),
            ))
        };
        assert_eq!(
            found(&["System32", "msys", "Git/cmd"]),
            Some(disk.path().join("Git/bin/bash.exe"))
        );
        assert_eq!(
            found(&["System32", "msys"]),
            Some(disk.path().join("msys/bash.exe"))
        );
        assert_eq!(found(&["System32"]), None);
    }

    #[test]
    fn a_command_in_a_variable_arrives_unchanged_and_is_not_inherited() {
        let bash = find_bash(&Environment::new(std::env::vars().collect())).unwrap();
        let process = through_variable(
            bash,
            "printf '%s\\n' 'a\\\\b *' \"$WSTACK_COMMAND\"\nexit 3 # done",
        );
        let ran = std::process::Command::new(process.program)
            .args(process.args)
            .envs(process.env)
            .output()
            .unwrap();
        assert_eq!(
            (ran.status.code(), &ran.stdout[..]),
            (Some(3), &b"a\\\\b *\n\n"[..])
        );
    }
}
