"use strict";
// Exact arithmetic on the edges of windows and on times, with the results that Python gets.

const LARGEST_DENOMINATOR = 10n ** 6n;

/** @param {bigint} value */
const bitsOf = (value) => value.toString(2).length;

/**
 * The number that is nearest to a fraction.
 * @param {bigint} over
 * @param {bigint} under Positive.
 * @returns {number}
 */
function nearest(over, under) {
  const [top, bottom] = [Number(over), Number(under)];
  if (Number.isSafeInteger(top) && Number.isSafeInteger(bottom)) return top / bottom;
  if (over < 0n) return -nearest(-over, under);
  const shift = Math.max(0, 64 + bitsOf(under) - bitsOf(over));
  const scaled = over << BigInt(shift);
  // The lowest bit stands for any remainder, which decides a tie.
  return Number((scaled / under) | BigInt(scaled % under > 0n)) / 2 ** shift;
}

/**
 * What was meant by a positive number: a tenth by 0.1, and a third by 1 / 3.
 * @param {number | bigint} number
 * @returns {[bigint, bigint]}
 */
function fractionOf(number) {
  if (typeof number === "bigint" || Number.isInteger(number)) return [BigInt(number), 1n];
  const [digits, exponent] = number.toExponential().replace(".", "").split("e");
  /** @type {[bigint, bigint]} */
  const decimal = [BigInt(digits), 10n ** BigInt(digits.length - 1 - Number(exponent))];
  const simple = lastConvergent(...decimal);
  return nearest(...simple) === number ? simple : decimal;
}

/**
 * The last step of a continued fraction whose denominator is still small.
 * @param {bigint} over
 * @param {bigint} under
 * @returns {[bigint, bigint]}
 */
function lastConvergent(over, under) {
  let [before, last] = [
    [0n, 1n],
    [1n, 0n],
  ];
  while (under > 0n) {
    const next = before.map((part, i) => part + (over / under) * last[i]);
    if (next[1] > LARGEST_DENOMINATOR) break;
    [before, last, over, under] = [last, next, under, over % under];
  }
  return [last[0], last[1]];
}

/**
 * The greatest number that is not above this one.
 * @param {number | bigint} value
 */
function roundedDown(value) {
  if (typeof value === "number") return value;
  const spare = BigInt(Math.max(0, bitsOf(value < 0n ? -value : value) - 53));
  return Number((value >> spare) << spare);
}

module.exports = { fractionOf, nearest, roundedDown };
