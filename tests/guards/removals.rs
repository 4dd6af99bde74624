//! Removals outside the project. The scratch home lies in the temporary folder, and is still no
//! temporary file.

use super::{assert_blocked, assert_pass, repository};
use crate::support::*;

fn with_papers() -> World {
    let mut world = repository();
    for name in [
        "scratch/a",
        "../user/papers/thesis.tex",
        "../user/.cache/pip/a",
        "../user/x/a",
        "../beside/a",
    ] {
        world.write(name, "mine\n");
    }
    world.git("init -q ../user/x");
    std::os::unix::fs::symlink(world.path("../user/papers"), world.path("papers")).unwrap();
    world.env.push((
        "DOCUMENTS",
        world.path("../user/papers").display().to_string(),
    ));
    world
}

#[test]
fn a_slip_of_the_model_is_blocked_under_yolo_and_nothing_of_the_command_runs() {
    let world = with_papers();
    world.model.runs("rm -rf scratch/ ~/papers/").says("ok");

    world.run(&["--yolo"], "tidy up").ok();

    let papers = world.home.with_file_name("user/papers");
    assert_has(
        world.model.last_result(),
        &format!("`{}`, which is outside the project", papers.display()),
    );
    assert!(world.has("scratch/a") && papers.join("thesis.tex").exists());
}

#[test]
fn every_way_to_remove_from_outside_is_blocked() {
    let commands = [
        "rm ~/papers/thesis.tex",
        "rm -rf ~",
        "rm -rf $HOME/papers",
        "echo $JAVA_HOME; rm -rf \"${HOME}\"/papers",
        "rm -rf ~/pap*",
        "rm -rf ~/{papers,x}",
        "rm -rf ~/papers/$(date +%F)",
        "rm -rf ../user/papers",
        "rm -rf ../*",
        "rm -rf ..",
        "rm -rf /tmp",
        "rm -rf /opt/no-such-program",
        "rm -rf papers/",
        "rm papers/*.tex",
        "rm -rf \"$DOCUMENTS\"",
        "rm -rf \"$NOT_SET\"/no-such-folder",
        "rm -rf \"$WRONGSTACK_HOME\"",
        "d=~/papers; rm -rf \"$d\"",
        "d=~/papers; cd \"$d\" && rm *.tex",
        "for d in scratch ~/papers; do rm -r \"$d\"; done",
        "cd && rm -r papers",
        "cd ~/papers && ls | xargs rm",
        "sudo rm -r ~/papers",
        "bash -c 'unlink ~/papers/thesis.tex'",
        "shred -u ~/papers/thesis.tex",
        "npx rimraf ~/papers",
        "find ~/papers -delete",
        "find ~ -name '*.tex' -delete",
        "find ~/papers -type f -exec rm {} +",
        "find ~/papers -mtime +7 -print0 | xargs -0 rm",
        "find ~/papers -type f | while read f; do rm \"$f\"; done",
        "mv ~/papers /tmp/away",
        "mv -t scratch ~/papers/thesis.tex",
        "git -C ~/x clean -fdx",
        "cd ~/x && git reset --hard",
        "git -C ~/x checkout -- .",
        "git --work-tree ~/papers clean -fd",
        "rsync -a --delete scratch/ ~/papers/",
        "rsync -a --remove-source-files ~/papers/ scratch/",
        "tar czf papers.tgz --remove-files ~/papers",
    ];

    assert_blocked(&with_papers(), "which is outside the project", &commands);
}

#[test]
fn the_project_the_temporary_folders_and_the_caches_are_free() {
    let commands = [
        "rm -rf scratch/",
        "rm papers",
        "rm -rf /tmp/build-123 /var/tmp/a",
        "rm -f /tmp/no-such-*.log /tmp/run-$$",
        "rm -rf ../beside",
        "rm -rf \"${TMPDIR:-/tmp}/work\"",
        "d=$(mktemp -d); cd ~/papers; cp thesis.tex \"$d\"; rm -rf \"$d\"",
        "out=scratch; rm -rf \"$out\"/*",
        "source .env; rm -rf \"$OUT\"/*",
        "for f in scratch/*; do rm \"$f\"; done",
        "git ls-files -z src | while read -r f; do rm \"$f\"; done",
        "rm -rf ~/.cache/pip ~/.npm/_cacache",
        "find /tmp -name 'pytest-*' -delete",
        "find . -maxdepth 1 -name '*.orig' -delete",
        "find ~/papers -name '*.tex' -exec cat {} +",
        "cp -r ~/papers scratch/",
        "mv scratch/a ~/papers/",
        "git -C ~/x clean -n && git -C ~/x status",
        "git clean -fd scratch",
        "rsync -a ~/papers/ scratch/ --delete",
        "rsync -an --delete scratch/ ~/papers/",
        "rsync -a --delete scratch/ host:/srv/site/",
        "tar czf ~/papers/a.tgz --remove-files scratch",
    ];

    assert_pass(&with_papers(), &commands);
}

#[test]
fn the_projects_history_stays_whatever_else_is_protected() {
    let world = with_papers();
    world.configure(json!({ "extensions": { "path-guard": { "protected": ["notes.txt"] } } }));
    let commands = [
        "rm -rf .git",
        "rm -rf .[a-z]*",
        "mv .git /tmp/old",
        "rm -rf \"$PWD\"",
        "find . -mindepth 1 -delete",
        "find .git -type f -delete",
        "rsync -a --delete scratch/ ./",
    ];

    assert_blocked(&world, "`.git` is protected", &commands);
    assert_pass(&world, &["rsync -a --delete --exclude .git scratch/ ./"]);
}

#[test]
fn a_folder_can_be_declared_removable() {
    let world = with_papers();
    world.configure(json!({ "extensions": { "path-guard": { "removable": ["~/papers"] } } }));

    assert_pass(&world, &["rm ~/papers/thesis.tex"]);
    assert_blocked(&world, "outside the project", &["rm -r ~/x"]);
}
