//! End-to-end tests: the real binaries, a real socket, and a scripted model on loopback.
#![cfg(unix)]

mod acp;
mod alerts;
mod approvals;
mod auth;
#[cfg(target_os = "linux")]
mod auto;
mod browser;
mod catalog;
mod chat;
mod code;
mod compaction;
mod config;
mod conversations;
mod daemon;
mod dependencies;
mod edits;
mod encodings;
mod evidence;
mod examples;
mod faults;
mod files;
mod guards;
mod guests;
mod guidance;
mod habits;
mod identity;
mod jobs;
mod leases;
mod mail;
mod mail_rights;
mod mcp;
mod mcp_servers;
mod model_plugins;
mod models;
mod outages;
mod plugins;
mod profiles;
mod project;
mod promises;
mod providers;
mod proxy;
mod reference;
mod release;
mod removal;
mod repository;
mod resume;
mod rights;
mod rpc;
mod rules;
mod run;
mod sandbox;
mod scripts;
mod search;
mod secrets;
mod service;
mod shell;
mod shell_hooks;
mod spending;
#[cfg(all(feature = "local-model", target_os = "linux"))]
mod starter;
mod storage;
mod structure;
mod subagents;
#[cfg_attr(
    not(target_os = "linux"),
    allow(unused, reason = "some of it is for tests that read `/proc`")
)]
mod support;
mod tasks;
mod team_plugins;
mod terms;
mod text;
mod tools;
mod top;
mod undo;
mod upheaval;
mod verify;
mod worktrees;
