pub trait Authoring {}
