//! The methods for tasks.

use wstack_protocol::methods::*;
use wstack_protocol::{Result, TaskInfo};

use super::{Call, Table, to_the_end};

pub(super) fn register(table: &mut Table) {
    table.anyone(list).anyone(wait);
    table.people(create).people(diff).people(tell);
    table.people(land).people(drop_task);
}

async fn create(Call { daemon, .. }: Call, params: CreateTasks) -> Result<Vec<TaskInfo>> {
    to_the_end(async move { daemon.tasks.intake.create(params, None).await }).await
}

async fn list(Call { daemon, .. }: Call, params: ListTasks) -> Result<Vec<TaskInfo>> {
    daemon.tasks.board.list(params).await
}

async fn wait(Call { daemon, .. }: Call, params: WaitForTasks) -> Result<Vec<TaskInfo>> {
    daemon.tasks.board.wait(params).await
}

async fn diff(Call { daemon, .. }: Call, params: DiffTask) -> Result<TaskDiff> {
    daemon.tasks.desk.diff(params).await
}

async fn tell(Call { daemon, .. }: Call, params: TellTask) -> Result<Told> {
    to_the_end(async move { daemon.tasks.desk.tell(params).await }).await
}

async fn land(Call { daemon, .. }: Call, params: LandTasks) -> Result<Vec<TaskInfo>> {
    to_the_end(async move { daemon.tasks.desk.land(params).await }).await
}

async fn drop_task(Call { daemon, .. }: Call, params: DropTask) -> Result<TaskDropped> {
    to_the_end(async move { daemon.tasks.desk.drop(params).await }).await
}
