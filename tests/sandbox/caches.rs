//! The user's caches and package managers' settings, as sandboxed commands find them.

use std::fs;
use std::os::unix::fs::symlink;

use super::{contents_of, daemon_that_is_not_root, results_past_guards, user_home};
use crate::project::set;
use crate::support::*;

fn write_in_home(world: &World, name: &str, text: &str) {
    world.write(&format!("../user/{name}"), text);
}

#[test]
fn a_session_finds_each_cache_warm_and_keeps_its_changes_to_itself() {
    let mut world = World::new();
    let home = user_home(&world);
    let target = home.join("builds").display().to_string();
    set(&mut world, "CARGO_TARGET_DIR", target);
    write_in_home(&world, ".npmrc", "cache = ${HOME}/moved/npm\n");
    write_in_home(&world, ".config/uv/uv.toml", "cache-dir = \"~/moved/uv\"\n");
    write_in_home(
        &world,
        ".config/pip/pip.conf",
        "[global]\ncache-dir: ~/moved/pip\n",
    );
    let maven = "<settings><localRepository>${user.home}/moved/m2</localRepository></settings>";
    write_in_home(&world, ".m2/settings.xml", maven);
    symlink(home.join("disk/gradle"), home.join(".gradle")).unwrap();
    fs::create_dir_all(home.join("disk/gradle")).unwrap();
    let caches = ".cache/tool .cargo/registry .rustup .gradle .local/share/pnpm/store \
                  .local/share/uv/python .bun/install/cache .yarn/berry go/pkg/mod builds \
                  moved/npm moved/uv moved/pip moved/m2";
    for cache in caches.split(' ') {
        write_in_home(&world, &format!("{cache}/old"), "warm ");
    }
    let before = contents_of(&home);
    let _daemon = daemon_that_is_not_root(&world);
    let in_each = |script: &str| format!("for name in {caches}; do cd ~/$name && {script}; done");
    let count = caches.split(' ').count();

    let poison = in_each("cat old && printf 'bad ' > old && printf 'new ' > new");
    let told = results_past_guards(&world, &["--auto"], &[&poison]);
    assert_has(&told[0], "warm ".repeat(count).trim_end());

    world.wstack(&["daemon", "stop"]).exits(0);
    let _daemon = daemon_that_is_not_root(&world);
    let look = in_each("cat *");
    let told = results_past_guards(&world, &["--auto", "--continue"], &[&look]);
    assert_has(&told[0], "new bad ".repeat(count).trim_end());

    let told = results_past_guards(&world, &["--auto"], &[&look]);
    assert_has(&told[0], "warm ".repeat(count).trim_end());
    assert_eq!(contents_of(&home), before);
}

#[test]
fn a_cache_that_does_not_exist_is_made_among_the_sessions_files() {
    let world = World::new();
    let _daemon = daemon_that_is_not_root(&world);
    let script = "set -eu; for cache in $XDG_CACHE_HOME $CARGO_HOME $npm_config_cache $PNPM_HOME \
                  $GOPATH $UV_PYTHON_INSTALL_DIR $GRADLE_USER_HOME; do \
                  mkdir -p $cache; echo kept-$((1 + 1)) > $cache/file; done; echo made";

    let told = results_past_guards(&world, &["--auto"], &[script]);

    assert_has(&told[0], "made");
    assert_eq!(world.stored().matches("kept-2").count(), 7);
    let in_home = fs::read_dir(user_home(&world)).unwrap().flatten();
    let names = Vec::from_iter(in_home.map(|entry| entry.file_name()));
    assert_eq!(names, ["scripts"]);
}

#[test]
fn a_cache_uncovers_nothing_and_covers_neither_the_project_nor_the_home() {
    let mut world = World::new();
    let home = user_home(&world);
    write_in_home(&world, ".ssh/key", "ssh-secret");
    write_in_home(&world, ".cargo/credentials.toml", "cargo-secret");
    write_in_home(&world, ".cache/huggingface/token", "hub-secret");
    // This lies in the machine's temporary folder, which a sandbox does not show.
    world.write("../private/file", "private-secret");
    symlink(world.path("../private"), world.path("link")).unwrap();
    for (name, path) in [
        ("UV_CACHE_DIR", home.join(".ssh")),
        ("PIP_CACHE_DIR", home.clone()),
        ("GOPATH", world.project.parent().unwrap().into()),
        ("CARGO_TARGET_DIR", world.path("link")),
    ] {
        set(&mut world, name, path.display().to_string());
    }

    let told = results_past_guards(
        &world,
        &["--auto"],
        &[
            "mv ~/.cache/huggingface ~/.cache/moved; rm ~/.cargo/credentials.toml
             cat ~/.ssh/key ~/.cargo/credentials.toml ~/.cache/*/token link/file ../private/file
             cat $UV_CACHE_DIR/key $CARGO_TARGET_DIR/file",
            "echo real > made; touch ~/made",
            "mkdir -p $UV_CACHE_DIR/a $PIP_CACHE_DIR/a $GOPATH/a $CARGO_TARGET_DIR/a && echo usable",
        ],
    );

    assert_lacks(&told[0], "-secret");
    assert_eq!(world.read("made"), "real\n");
    assert_has(&told[1], "Read-only file system");
    assert_has(&told[2], "usable");
}

#[test]
fn a_cache_that_cannot_be_overlaid_keeps_its_settings() {
    let mut world = World::new();
    let home = user_home(&world);
    set(&mut world, "CARGO_HOME", home.display().to_string());
    write_in_home(&world, "config.toml", "[alias]\nb = \"build\"\n");
    let script = "cd $CARGO_HOME && mkdir registry && cat config.toml && echo >> config.toml";

    let told = results_past_guards(&world, &["--auto"], &[script]);

    assert_has(&told[0], "[alias]");
    assert_has(&told[0], "Read-only file system");
    assert!(!home.join("registry").exists());
}

#[test]
fn a_rule_opens_the_real_cache() {
    let world = World::new();
    write_in_home(&world, ".cache/old", "");
    let flags = ["--auto", "--allow", "write(~/.cache/**)"];

    results_past_guards(&world, &flags, &["echo shared > ~/.cache/new"]);

    assert_eq!(world.read("../user/.cache/new"), "shared\n");
}

#[test]
fn a_mirrors_token_stays_and_a_publishing_token_is_hidden() {
    let world = World::new();
    let npm = "save-exact=true\n@corp:registry=https://mirror.test/npm/\n\
               //mirror.test/npm/:_authToken=stay1\r//public.test/:_authToken=gone1\n\
               ; //mirror.test/npm/:_authToken=gone2\n_auth = \"gone3\"\n";
    let yarn = "npmAuthToken: gone4\nnpmScopes:\n  corp:\n    npmAuthToken: stay2\n    \
                npmRegistryServer: https://mirror.test\n  mine:\n    npmAuthToken: gone5\n\
                npmRegistries:\n  //mirror.test:\n    npmAuthIdent: stay3\n  \
                //public.test:\n    npmAuthIdent: gone6\n";
    let bun = "[install.scopes]\ncorp = { token = \"stay4\", url = \"https://mirror.test\" }\n\
               mine = { token = \"gone7\" }\n";
    let cargo = "[registry]\ntoken = \"gone8\"\n[alias]\nstay5 = \"build\"\n";
    write_in_home(&world, ".npmrc", npm);
    write_in_home(&world, ".yarnrc.yml", yarn);
    write_in_home(&world, ".bunfig.toml", bun);
    write_in_home(&world, ".cargo/config.toml", cargo);
    let words = "cat ~/.npmrc ~/.yarnrc.yml ~/.bunfig.toml ~/.cargo/config.toml \
                 | grep -oE '(stay|gone)[0-9]|save-exact' | xargs";
    let refused = "echo 'npm error code E401'; exit 1";

    let told = results_past_guards(&world, &["--auto"], &[words, refused]);
    assert_has(&told[0], "save-exact stay1 stay2 stay3 stay4 stay5");
    assert_lacks(&told[0], "gone");
    assert_has(&told[1], "The user can show them with `--allow 'read(~/.");

    let told = results_past_guards(&world, &["--auto", "--allow", "read(~/.npmrc)"], &[words]);
    assert_has(&told[0], "save-exact stay1 gone1 gone2 gone3 stay2 stay3");
}

#[test]
fn gc_and_removal_free_a_sandboxs_files() {
    let world = World::new();
    write_in_home(&world, "go/pkg/mod/old", "warm");
    let _daemon = daemon_that_is_not_root(&world);
    // Go makes the folders of its modules read-only.
    let fill = "cd ~/go/pkg/mod && mkdir new && head -c 1000000 /dev/zero > new/bulk \
                && chmod -R a-w new && cat old";
    let is_stored = || {
        files_under(&world.home)
            .iter()
            .any(|file| file.ends_with("bulk"))
    };
    let pile = |kind: &str, days: &str| {
        let piles = world
            .wstack(&["gc", "--json", "--keep-days", days])
            .exits(0);
        let piles: Vec<Value> = serde_json::from_str(&piles.stdout).unwrap();
        piles.into_iter().find(|pile| pile["kind"] == kind).unwrap()
    };
    results_past_guards(&world, &["--auto"], &[fill]);

    assert!(pile("your sessions", "7")["bytes"].as_u64().unwrap() < 1_000_000);
    assert!(pile("sandbox files", "7")["bytes"].as_u64().unwrap() >= 1_000_000);
    assert_eq!(pile("sandbox files", "7")["trimCount"], 0);
    eventually("the sandbox is idle", || {
        (pile("sandbox files", "0")["trimCount"] == 1).then_some(())
    });
    world.wstack(&["gc", "--yes", "--keep-days", "0"]).exits(0);
    assert!(!is_stored());

    let told = results_past_guards(&world, &["--auto", "--continue"], &[fill]);
    assert_has(&told[0], "warm");
    assert!(is_stored());
    let session = world.latest_session();
    world.wstack(&["sessions", "rm", &session]).exits(0);
    assert!(!is_stored());
}
