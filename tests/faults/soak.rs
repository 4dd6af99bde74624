//! The `soak` benchmark takes 50,000 of these steps, and watches memory too.

use super::*;

#[test]
fn steps_leave_no_task_descriptor_or_child_behind() {
    let soak = Soak::start();
    let mut observer = soak.world.rpc();
    soak.take_steps(100);
    let before = soak.world.held(&mut observer);

    soak.take_steps(100 * rounds(4) as usize);

    eventually(
        &format!("tasks, descriptors and children are back at {before:?}"),
        || {
            soak.world
                .held(&mut observer)
                .iter()
                .zip(before)
                .all(|(now, before)| *now <= before)
                .then_some(())
        },
    );
}
