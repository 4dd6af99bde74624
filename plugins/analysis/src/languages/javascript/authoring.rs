use super::JavaScript;
use crate::authoring::Authoring;

impl Authoring for JavaScript {}
