// Evaluated in the page. Gives each visible text with its contrast ratio, as WCAG 2 defines that.

() => {
  const canvas = new globalThis.OffscreenCanvas(1, 1).getContext("2d", {
    willReadFrequently: true,
  });
  const luminance = (layers) => {
    for (const [colour, opacity] of [["white", 1], ...layers]) {
      Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const hasText = (it) => [...it.childNodes].some((node) => node.nodeValue?.trim());
  const texts = [...globalThis.document.querySelectorAll("body *")].filter(
    (it) => (hasText(it) || it.matches("select, [type=number]")) && it.checkVisibility(),
  );
  return texts.map((text) => {
    const styles = [];
    for (let it = text; it; it = it.parentElement) styles.unshift(globalThis.getComputedStyle(it));
    let opacity = 1;
    const behind = styles.map((style) => [style.backgroundColor, (opacity *= style.opacity)]);
    const pair = [behind, [...behind, [styles.at(-1).color, opacity]]].map(luminance);
    return [text.textContent, (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05)];
  });
};
