use super::Go;
use crate::authoring::Authoring;

impl Authoring for Go {}
