use super::Python;
use crate::authoring::Authoring;

impl Authoring for Python {}
