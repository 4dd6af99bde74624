//! The methods that list and manage plugins.

use wstack_api::blocking;
use wstack_protocol::methods::{
    AddPlugin, CheckPlugins, DisablePlugin, EnablePlugin, ExaminePlugin, FileChanged, GetHealth,
    ListPlugins, Need, ReloadPlugins, Reloaded, RemovePlugin,
};
use wstack_protocol::{PluginHealth, PluginInfo, Result, ScriptInfo};

use super::{Call, Table};

pub(super) fn register(table: &mut Table) {
    table.anyone(list).anyone(health);
    table.people(check_up).people(enable).people(disable);
    table
        .people(reload)
        .people(examine)
        .people(add)
        .people(remove);
}

async fn list(call: Call, params: ListPlugins) -> Result<Vec<PluginInfo>> {
    let asker = call.asker(params.cwd, params.env);
    call.daemon.plugins.list(&asker).await
}

async fn health(call: Call, params: GetHealth) -> Result<Vec<PluginHealth>> {
    let asker = call.asker(params.cwd, params.env);
    call.daemon.plugins.health(&asker).await
}

async fn check_up(Call { daemon, .. }: Call, params: CheckPlugins) -> Result<Vec<Need>> {
    daemon.plugins.check_up(params.cwd, params.env).await
}

async fn enable(Call { daemon, .. }: Call, params: EnablePlugin) -> Result<FileChanged> {
    let EnablePlugin { cwd, name, scope } = params;
    blocking(move || daemon.plugins.switch(&cwd, &name, scope, true)).await
}

async fn disable(Call { daemon, .. }: Call, params: DisablePlugin) -> Result<FileChanged> {
    let DisablePlugin { cwd, name, scope } = params;
    blocking(move || daemon.plugins.switch(&cwd, &name, scope, false)).await
}

async fn reload(call: Call, params: ReloadPlugins) -> Result<Reloaded> {
    let asker = call.asker(params.cwd, params.env);
    let name = params.name.as_deref();
    let warnings = call.daemon.plugins.reload(&asker, name).await?;
    Ok(Reloaded { warnings })
}

async fn examine(Call { daemon, .. }: Call, params: ExaminePlugin) -> Result<ScriptInfo> {
    daemon.plugins.examine(&params.cwd, &params.folder).await
}

async fn add(call: Call, params: AddPlugin) -> Result<FileChanged> {
    let asker = call.asker(params.cwd, params.env);
    let plugins = &call.daemon.plugins;
    plugins
        .add(&asker, params.plugin, params.link, params.scope)
        .await
}

async fn remove(Call { daemon, .. }: Call, params: RemovePlugin) -> Result<Reloaded> {
    let warnings = blocking(move || daemon.plugins.remove(&params.cwd, &params.name)).await?;
    Ok(Reloaded { warnings })
}
