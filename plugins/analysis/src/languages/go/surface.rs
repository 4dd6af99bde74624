use super::Go;
use crate::surface::Surface;

impl Surface for Go {}
