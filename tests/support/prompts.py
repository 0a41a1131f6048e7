"""Hand-written prompts in the benchmark's layouts."""

ACTIONS = """Guide the robot. Node goals are: described below. Action goals are: too.

Input:
The relevant objects in the scene are:
Objects in the scene:
character, id: 162, properties: []
bathroom, id: 3, properties: []
cupboard, id: 40, properties: ['CAN_OPEN', 'CONTAINERS']
radio, id: 41, properties: ['HAS_SWITCH', 'HAS_PLUG']
mug, id: 77, properties: ['GRABBABLE', 'RECIPIENT']
-----------------


The current environment state is
Nodes:
radio, states: ['OFF', 'PLUGGED_OUT'], properties:['HAS_SWITCH', 'HAS_PLUG']

Edges:
<character> (162) is INSIDE to <bathroom> (3)
<mug> (77) is INSIDE to <cupboard> (40)
-----------------


"""
PUBLIC_GOALS = """Node goals are:
radio is ON
-----------------


Edge goals are:
character is HOLDS_RH to mug
-----------------


Action goals are:
The following action(s) should be included:
DRINK
DRINK
RINSE or WASH
RINSE|WASH
-----------------


Please output the list of action commands.
"""
FINAL_GOALS = """Node goals are:

-----------------
radio is ON

Edge goals are:

-----------------
character is HOLDS_RH to mug

Action goals are:
The following action(s) should be included:
DRINK
RINSE or WASH
-----------------

Please output the list of action commands.
"""
ACTION_PROMPT = ACTIONS + PUBLIC_GOALS

SUBGOAL_PROMPT = """# Target Task: Task category is Unwind

## Relevant Objects in the Scene
| character.162 | Characters | [] |
| bathroom.3 | Rooms | [] |
| radio.41 | Electronics | ['HAS_PLUG', 'HAS_SWITCH'] |
| bed.9 | Furniture | ['LIEABLE', 'SITTABLE'] |

## Initial States
OFF(radio.41)
PLUGGED_OUT(radio.41)
INSIDE(character.162, bathroom.3)

## Goal States
[States]
ON(radio.41)
LYING(character.162)
ONTOP(character.162, bed.9)
[Actions Must Include]: One action a line. With "A or B", either will do.
SLEEP

## Necessity to Use Actions
Yes
"""

TRANSITION_PROMPT = """(define (domain virtualhome))
(define (problem example) (:domain virtualhome)) (:action bow :parameters ())
Input:
(define (problem Unwind) (:domain virtualhome))
(:action plug_in :parameters (?char - character ?obj - object) :precondition () :effect ())
(:action juggle :parameters (?char - character) :precondition () :effect ())
"""
