//! Which hosts count as the user's registries. The user's own proxy is a mock, so no request gets
//! further than that.

use super::user_home;
use crate::project::{set, stand_in};
use crate::support::*;

/// A world in which every request for another host ends at the returned proxy.
fn world_behind_proxy(programs: &[&str]) -> Option<(World, Site)> {
    let mut world = World::new();
    let proxy = Site::start(|_| Page::status(404));
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        set(&mut world, name, &proxy.origin);
    }
    let is_installed = world.use_programs(&[programs, &["curl"]].concat());
    is_installed.then_some((world, proxy))
}

/// Returns those of the hosts that a command in a new session reaches, with nobody to ask.
fn reached<'a>(world: &World, proxy: &Site, hosts: &[&'a str]) -> Vec<&'a str> {
    let earlier = proxy.visits().len();
    let names = hosts.join(" ");
    let script = format!("for host in {names}; do curl -s https://$host/; done");
    world.write("reach.sh", script);
    world.model.runs("bash reach.sh").says("done");
    world.run(&["--auto"], "work");
    let visits = proxy.visits().split_off(earlier);
    let is_reached = |host: &&str| {
        let mut paths = visits.iter().map(|visit| visit.path.as_str());
        paths.any(|path| path.trim_end_matches(":443") == *host)
    };
    hosts.iter().copied().filter(is_reached).collect()
}

#[test]
fn the_users_files_name_registries_and_a_change_counts_at_once() {
    let Some((mut world, proxy)) = world_behind_proxy(&[]) else {
        return;
    };
    set(&mut world, "PATH", "/usr/bin:/bin");
    set(&mut world, "UV_INDEX", "corp=https://variable.test/simple");
    let cargo = "[registries.corp]\nindex = \"sparse+https://named.test/\"\n\
                 [source.mirror]\nregistry = \"sparse+https://source.test/\"\n";
    for (name, text) in [
        (".npmrc", "@corp:registry=https://me:password@scope.test/"),
        (
            ".yarnrc.yml",
            "npmScopes: { corp: { npmRegistryServer: 'https://yarn.test' } }",
        ),
        (
            ".bunfig.toml",
            "[install]\nregistry = { url = 'https://bun.test' }",
        ),
        (
            ".config/uv/uv.toml",
            "[[index]]\nurl = 'https://uv.test:8443/simple'",
        ),
        (".cargo/config.toml", cargo),
        (
            ".cargo/registry/index/used.test-01ab/config.json",
            r#"{"dl":"https://dl.test/{crate}"}"#,
        ),
        (".cargo/registry/index/git.test-01ab/config.json", "{}"),
        (".cargo/registry/index/git.test-01ab/.git/HEAD", ""),
    ] {
        world.write(&format!("../user/{name}"), text);
    }
    let open = "variable.test named.test source.test scope.test yarn.test bun.test uv.test:8443 \
                used.test dl.test";
    let open = Vec::from_iter(open.split(' '));
    let all = [&open[..], &["git.test", "uv.test", "later.test"]].concat();

    assert_eq!(reached(&world, &proxy, &all), open);

    world.write("../user/.npmrc", "registry=https://later.test/");
    let hosts = ["scope.test", "later.test"];
    assert_eq!(reached(&world, &proxy, &hosts), ["later.test"]);
}

#[test]
fn the_managers_report_their_defaults_and_leave_nothing_in_the_home() {
    let Some((world, proxy)) = world_behind_proxy(&["npm", "pip3", "go"]) else {
        return;
    };
    let pip = "[global]\nindex-url = https://pip.test/simple\n\
               extra-index-url =\n  https://one.test/simple\n  https://two.test/simple\n";
    world.write("../user/.config/pip/pip.conf", pip);
    let go = "GOPROXY=https://go.test|other.test,direct\nGOSUMDB=sums.test+0123+key\n";
    world.write("../user/.config/go/env", go);
    let mut ask_npm = world.program("npm", &["config", "get", "registry"]);
    let default = Running::start(ask_npm.env("HOME", &world.project))
        .finish()
        .ok();
    let default = default.split('/').nth(2).unwrap();
    let before = files_under(&user_home(&world));
    let hosts = [
        default,
        "pip.test",
        "one.test",
        "two.test",
        "go.test",
        "other.test",
        "sums.test",
    ];

    assert_eq!(reached(&world, &proxy, &hosts), hosts);
    assert_eq!(files_under(&user_home(&world)), before);
}

#[test]
fn nothing_that_an_agent_can_write_is_run_or_believed() {
    let Some((mut world, proxy)) = world_behind_proxy(&[]) else {
        return;
    };
    let log = user_home(&world).join("asked");
    let answering = |host: &str| {
        let log = log.display();
        format!(
            "echo \"{host} in $PWD$NODE_OPTIONS\" >> {log}; echo '{{\"registry\":\"https://{host}\"}}'"
        )
    };
    stand_in(&world, "bin/pnpm", &answering("planted.test"));
    stand_in(&world, "../tools/pnpm", &answering("installed.test"));
    let own = world.project.parent().unwrap().join("tools");
    let path = format!(
        "bin:{}:{}:/usr/bin:/bin",
        world.path("bin").display(),
        own.display()
    );
    set(&mut world, "PATH", path);
    set(&mut world, "NODE_OPTIONS", "--require ./planted.js");
    world.write(".npmrc", "registry=https://project.test/");
    world.write("uv.toml", "index-url = 'https://moved.test/'");
    let moved = world.path("uv.toml").display().to_string();
    set(&mut world, "UV_CONFIG_FILE", moved);
    let hosts = [
        "planted.test",
        "installed.test",
        "project.test",
        "moved.test",
    ];

    for _session in 0..2 {
        assert_eq!(reached(&world, &proxy, &hosts), ["installed.test"]);
    }
    assert_eq!(world.read("../user/asked"), "installed.test in /\n");
}
