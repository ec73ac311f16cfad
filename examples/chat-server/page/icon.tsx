import type { ComponentProps, ReactNode } from "react";

const PATHS = {
  add: "M12 5v14M5 12h14",
  edit: "M4 20l1-4.5L16 4.5 19.5 8 8.5 19zM13.5 7l3.5 3.5",
  remove: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8zM10 10h4v4h-4zM12 10v4",
  tool: "M13 3L5 13.5h6L10.5 21 19 10.5h-6z",
  swap: "M5 8h14l-4-4M19 16H5l4 4",
};

export function Icon({ name }: { name: keyof typeof PATHS }): ReactNode {
  return (
    <svg viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

type Props = ComponentProps<"button"> & { icon: keyof typeof PATHS; label: string };

export function IconButton({ icon, label, className = "", ...button }: Props): ReactNode {
  return (
    <button type="button" className={`icon ${className}`} aria-label={label} title={label} {...button}>
      <Icon name={icon} />
    </button>
  );
}
