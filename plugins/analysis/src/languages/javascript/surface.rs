use super::JavaScript;
use crate::surface::Surface;

impl Surface for JavaScript {}
