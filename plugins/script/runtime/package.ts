// What a plugin gets from importing the package that declares its types.

import type { Plugin } from "wstack";

export const registered: Plugin[] = [];

/** For a module that registers its plugin instead of exporting it. It has no way to other plugins. */
export function getHookManager() {
  return { register: (plugin: Plugin) => void registered.push(plugin) };
}
