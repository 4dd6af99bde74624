mod dead_code;
mod rename;
